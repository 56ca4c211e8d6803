package server

import (
	"crypto/ed25519"
	"net/http"
	"os"
	"runtime"

	"github.com/rmproxy/rmproxy/internal/admin"
	"github.com/rmproxy/rmproxy/internal/admin/owner"
	"github.com/rmproxy/rmproxy/internal/config"
)

const ownerName = "owner"

// RemoteOwner lets the holder of a key reach the admin routes from another host.
type RemoteOwner struct {
	Place owner.Place
	Key   ed25519.PublicKey
}

// sharing says whether other users may be on this host's loopback, and whether the metrics, which
// name the reasons of failures, are then kept from them. A Kubernetes gateway's are for any scraper.
func sharing(cfg *config.Config, options Options) (sharedHost, ownMetrics bool) {
	personal := options.Secret != "" || len(cfg.YARN.Scheduler)+len(cfg.YARN.REST) > 0
	// A pod's containers are one job's, under any user id, and port-forward comes under yet another.
	ownPod := options.Manager != "" || !personal && os.Getenv("KUBERNETES_SERVICE_HOST") != ""
	sharedHost = !ownPod && runtime.GOOS == "linux" // no other system lists whose a socket is
	return sharedHost, sharedHost && personal
}

// serveOwner does without the listener if it must: the job matters more.
func (s *Server) serveOwner(remote *RemoteOwner, routes http.Handler) {
	if remote == nil {
		return
	}
	tlsConfig, err := remote.Place.ServerTLS(remote.Key)
	if err == nil {
		for _, address := range remote.Place.Addresses() {
			var at *socket
			if at, err = s.listen(ownerName, address); err == nil {
				s.serveHTTP(at, tlsConfig, admin.ForOwner(routes))
				return
			}
		}
	}
	s.log.Warn("the job's owner can reach the proxy only on this node", "cause", err.Error())
}
