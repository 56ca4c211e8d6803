package admin

import (
	"context"
	"net"
	"net/http"
	"net/netip"
	"time"

	"github.com/rmproxy/rmproxy/internal/admin/owner"
)

const ownerOnly = "This proxy belongs to another user of this machine."

type provenKey struct{}

// ForOwner serves the routes to callers who have proved to be the owner.
func ForOwner(routes http.Handler) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		routes.ServeHTTP(w, r.WithContext(context.WithValue(r.Context(), provenKey{}, true)))
	})
}

// A standing is what a caller is without the admin token.
type standing int

const (
	stranger standing = iota
	otherUser
	trustedCaller
)

func (g *guard) standingOf(r *http.Request) standing {
	peer, _ := netip.ParseAddrPort(r.RemoteAddr)
	var own netip.AddrPort
	if address, ok := r.Context().Value(http.LocalAddrContextKey).(*net.TCPAddr); ok {
		own = address.AddrPort()
	}
	// A local caller may choose either end's address.
	onLoopback := peer.Addr().IsLoopback() || own.Addr().IsLoopback()
	switch {
	case r.Context().Value(provenKey{}) != nil:
		return trustedCaller
	case g.sharedHost && onLoopback && !owner.Dialled(peer, own):
		return otherUser
	case isLocal(r):
		return trustedCaller
	default:
		return stranger
	}
}

func refuseOtherUser(w http.ResponseWriter, _ *http.Request) {
	http.Error(w, ownerOnly+" It answers that user, root, and a caller with the admin token.", http.StatusForbidden)
}

// lockedView shows nothing, and has the page ask for the token if there is one.
func (h *handler) lockedView(w http.ResponseWriter, r *http.Request) {
	if h.TokenFile == "" {
		refuseOtherUser(w, r)
		return
	}
	writeJSON(w, view{Now: time.Now(), TakesToken: true, Notices: []Notice{
		{Kind: "read-only", Title: ownerOnly, Text: "Its workloads need the admin token."},
	}})
}

func (h *handler) metrics() http.HandlerFunc {
	if !h.OwnMetrics {
		return h.Metrics.ServeHTTP
	}
	return h.guard.identify(func(w http.ResponseWriter, r *http.Request, _ bool) { h.Metrics.ServeHTTP(w, r) })
}
