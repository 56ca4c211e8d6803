package admin

import (
	"crypto/sha256"
	"crypto/subtle"
	"fmt"
	"log/slog"
	"net/http"
	"net/netip"
	"net/url"
	"os"
	"strings"
	"time"

	"golang.org/x/time/rate"
)

// A guard knows whom to trust with failures and changes. The port itself is open to the
// cluster, for metrics and probes.
type guard struct {
	tokenFile string
	log       *slog.Logger
	complain  rate.Sometimes

	sharedHost bool
}

func newGuard(tokenFile string, log *slog.Logger) (*guard, error) {
	if tokenFile != "" {
		if _, err := ReadToken(tokenFile); err != nil {
			return nil, fmt.Errorf("admin.token_file: %w", err)
		}
	}
	return &guard{tokenFile: tokenFile, log: log, complain: rate.Sometimes{Interval: time.Minute}}, nil
}

// ReadToken returns the admin token that a file holds.
func ReadToken(path string) (string, error) {
	content, err := os.ReadFile(path)
	token := strings.TrimSpace(string(content))
	switch {
	case err != nil:
		return "", err
	case token == "":
		return "", fmt.Errorf("%s is empty", path)
	case strings.ContainsFunc(token, func(r rune) bool { return r < ' ' || r > '~' }):
		return "", fmt.Errorf("%s must hold one line of printable ASCII", path)
	}
	return token, nil
}

// identify tells next whether the caller is trusted. A token that does not pass is
// answered here, so that its holder is not taken for a stranger without a word.
func (g *guard) identify(next func(w http.ResponseWriter, r *http.Request, trusted bool)) http.HandlerFunc {
	return g.identifyOr(next, refuseOtherUser)
}

// identifyOr leaves another user of this host, who has no token, to turnAway.
func (g *guard) identifyOr(next func(w http.ResponseWriter, r *http.Request, trusted bool), turnAway http.HandlerFunc) http.HandlerFunc {
	return func(w http.ResponseWriter, r *http.Request) {
		scheme, offered, _ := strings.Cut(r.Header.Get("Authorization"), " ")
		if caller := g.standingOf(r); caller == trustedCaller || g.tokenFile == "" || !strings.EqualFold(scheme, "Bearer") {
			if caller == otherUser {
				turnAway(w, r)
			} else {
				next(w, r, caller == trustedCaller)
			}
			return
		}
		switch token, err := ReadToken(g.tokenFile); { // each time, so that it can be rotated
		case err != nil:
			g.complain.Do(func() { g.log.Error("cannot read admin.token_file: no token is accepted", "cause", err.Error()) })
			http.Error(w, "the proxy's admin.token_file is empty or unreadable; its log says more", http.StatusServiceUnavailable)
		case !sameSecret(token, strings.TrimSpace(offered)):
			w.Header().Set("WWW-Authenticate", "Bearer")
			http.Error(w, "that is not the admin token", http.StatusUnauthorized)
		default:
			next(w, r, true)
		}
	}
}

// require serves trusted callers alone.
func (g *guard) require(next http.HandlerFunc) http.HandlerFunc {
	return g.identify(func(w http.ResponseWriter, r *http.Request, trusted bool) {
		const rule = "changes are taken only from loopback, addressed to localhost or a loopback address"
		switch {
		case trusted:
			next(w, r)
		case g.tokenFile == "":
			http.Error(w, rule+", since the proxy has no admin.token_file", http.StatusForbidden)
		default:
			http.Error(w, rule+", or with the admin token", http.StatusForbidden)
		}
	})
}

// sameSecret compares digests, so that its time does not tell even the length.
func sameSecret(a, b string) bool {
	x, y := sha256.Sum256([]byte(a)), sha256.Sum256([]byte(b))
	return subtle.ConstantTimeCompare(x[:], y[:]) == 1
}

// isLocal looks beyond the peer: a page whose name was rebound to loopback is its own
// origin, and a reverse proxy on this host speaks for others. Istio's does so from 127.0.0.6.
func isLocal(r *http.Request) bool {
	peer, _ := netip.ParseAddrPort(r.RemoteAddr)
	host := (&url.URL{Host: r.Host}).Hostname()
	address, _ := netip.ParseAddr(host)
	forwarded := r.Header.Get("Forwarded") != "" || r.Header.Get("X-Forwarded-For") != ""
	ownHost := peer.Addr().Unmap() == netip.AddrFrom4([4]byte{127, 0, 0, 1}) || peer.Addr() == netip.IPv6Loopback()
	return ownHost && !forwarded && (host == "localhost" || address.IsLoopback() || address.IsUnspecified())
}
