package mesos

import (
	"context"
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
func (l *leader) RoundTrip(r *http.Request) (*http.Response, error) {
	r = r.Clone(r.Context())
	for triesLeft := len(l.masters) + 1; ; triesLeft-- {
		master := l.current.Load()
		response, err := l.sendTo(master, r)
		switch cause := context.Cause(r.Context()); {
		case err != nil && (cause == nil || errors.Is(cause, errSilent)), err == nil && response.StatusCode == http.StatusServiceUnavailable && isCall(r):
			l.passOver(master)
		case err != nil, response.StatusCode != http.StatusTemporaryRedirect:
			return response, err
		}
		if triesLeft == 0 || l.current.Load().Host == master.Host || err != nil && !front.NotDialled(err) || !front.Rewind(r) {
			return response, err
		}
		if response != nil {
			_ = response.Body.Close()
		}
	}
}

// sendTo makes one try. It takes note of a redirect and points it at the proxy, so that no client learns a way round.
func (l *leader) sendTo(master *url.URL, r *http.Request) (*http.Response, error) {
	hop := r.Clone(r.Context())
	hop.URL.Scheme, hop.URL.Host, hop.Host = master.Scheme, master.Host, ""
	response, err := l.transport.RoundTrip(hop)
	if err != nil || response.StatusCode != http.StatusTemporaryRedirect {
		return response, err
	}
	to, err := response.Location()
	if err != nil || to.Scheme != master.Scheme {
		_ = response.Body.Close()
		return nil, front.OwnError(fmt.Errorf("%w: the redirect of the master %s cannot be followed", proxy.ErrNotSent, master.Host))
	}
	l.current.Store(&url.URL{Scheme: to.Scheme, Host: to.Host})
	to.Scheme, to.Host = "", fmt.Sprint(r.Context().Value(http.LocalAddrContextKey))
	response.Header.Set("Location", to.String())
	return response, nil
}

// passOver moves on from a master to the next of the others, unless that has been done.
func (l *leader) passOver(master *url.URL) {
	for range l.masters {
		current := l.current.Load()
		if current.Host != master.Host {
			return
		}
		if next := l.masters[int(l.turn.Add(1))%len(l.masters)]; next.Host != master.Host {
			l.current.CompareAndSwap(current, next)
		}
	}
}
