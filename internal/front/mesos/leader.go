package mesos

import (
	"errors"
	"fmt"
	"net"
	"net/http"
	"net/url"
	"sync/atomic"
	"time"

	"github.com/rmproxy/rmproxy/internal/front"
	"github.com/rmproxy/rmproxy/proxy"
)

// A leader is the way to whichever master leads.
type leader struct {
	masters   []*url.URL
	transport http.RoundTripper
	current   atomic.Pointer[url.URL]
	turn      atomic.Uint32 // counts the moves to another of masters
}

func newLeader(masters []*url.URL, transport http.RoundTripper) *leader {
	if transport == nil {
		transport = &http.Transport{
			Proxy:               http.ProxyFromEnvironment,
			DialContext:         (&net.Dialer{Timeout: 3 * time.Second}).DialContext,
			TLSHandshakeTimeout: 5 * time.Second,
			DisableCompression:  true,
			MaxIdleConnsPerHost: 16,
			IdleConnTimeout:     time.Minute,
		}
	}
	l := &leader{masters: masters, transport: transport}
	l.current.Store(masters[0])
	return l
}

func (l *leader) close() { (&http.Client{Transport: l.transport}).CloseIdleConnections() }

// RoundTrip follows a standby's redirect, and passes over masters that are down or know no leader.
// No redirect that it returns leads round the proxy.
func (l *leader) RoundTrip(r *http.Request) (*http.Response, error) {
	body, resendable := r.Body, r.Body == nil || r.GetBody != nil
	for triesLeft := len(l.masters) + 1; ; triesLeft-- {
		master := l.current.Load()
		hop := r.Clone(r.Context())
		hop.URL.Scheme, hop.URL.Host, hop.Host, hop.Body = master.Scheme, master.Host, "", body
		response, err := l.transport.RoundTrip(hop)
		again := resendable && triesLeft > 0
		switch {
		case err != nil:
			if r.Context().Err() == nil && r.Header.Get(streamHeader) == "" { // a call is of use to no other master
				l.passOver(master)
			}
			if !again || !unsent(err) || l.current.Load() == master {
				return nil, err
			}
		case response.StatusCode == http.StatusServiceUnavailable && isCall(r) && r.Header.Get(streamHeader) == "":
			if l.passOver(master); !again || l.current.Load() == master {
				return response, nil
			}
		case response.StatusCode != http.StatusTemporaryRedirect:
			return response, nil
		default:
			to, err := response.Location()
			if err != nil || to.Scheme != master.Scheme {
				_ = response.Body.Close()
				return nil, front.OwnError(fmt.Errorf("%w: the redirect of the master %s cannot be followed", proxy.ErrNotSent, master.Host))
			}
			l.current.Store(&url.URL{Scheme: to.Scheme, Host: to.Host})
			if !again || to.Path != r.URL.Path { // as for /redirect, which only names the leader
				to.Scheme, to.Host = "", fmt.Sprint(r.Context().Value(http.LocalAddrContextKey))
				response.Header.Set("Location", to.String())
				return response, nil
			}
		}
		if response != nil {
			_ = response.Body.Close()
		}
		if body != nil {
			if body, err = r.GetBody(); err != nil {
				return nil, err
			}
		}
	}
}

func (l *leader) passOver(master *url.URL) {
	if l.current.Load() == master {
		l.current.CompareAndSwap(master, l.masters[int(l.turn.Add(1))%len(l.masters)])
	}
}

func unsent(err error) bool {
	op, ok := errors.AsType[*net.OpError](err)
	return ok && op.Op == "dial"
}
