package rest

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net"
	"net/http"
	"net/url"
	"slices"
	"strings"
	"sync/atomic"
	"time"

	"github.com/rmproxy/rmproxy/internal/front"
	"github.com/rmproxy/rmproxy/proxy"
)

const (
	// maxHops allows for an active that has died, a standby, and the new active.
	maxHops       = 3
	maxReplyBytes = 4 << 20
	askTimeout    = 3 * time.Second
)

var (
	errDenied   = front.OwnError(errors.New("the caller's user.name and cookie are not enough"))
	errNotFound = front.OwnError(errors.New("the ResourceManager does not know it"))
)

// A cluster is the way to the upstream and, while that is a standby, to the active
// ResourceManager. It sends nothing to a host that the configuration does not name.
type cluster struct {
	upstream  *url.URL
	peers     []*url.URL // the upstream too
	active    atomic.Pointer[url.URL]
	transport *http.Transport
	replies   front.Replies
	lookup    func(ctx context.Context, host string) ([]string, error)
}

func newCluster(upstream *url.URL, peers []*url.URL) *cluster {
	others := slices.DeleteFunc(slices.Clone(peers), func(peer *url.URL) bool { return peer.Host == upstream.Host })
	c := &cluster{
		upstream: upstream,
		peers:    append(others, upstream),
		replies:  front.NewReplies(maxReplyBytes),
		lookup:   net.DefaultResolver.LookupHost,
		transport: &http.Transport{
			Proxy:               http.ProxyFromEnvironment,
			DialContext:         (&net.Dialer{Timeout: 5 * time.Second}).DialContext,
			TLSHandshakeTimeout: 5 * time.Second,
			DisableCompression:  true,
			MaxIdleConnsPerHost: 64,
			// Below the minute after which Hadoop closes an idle connection under a submit.
			IdleConnTimeout: 30 * time.Second,
		},
	}
	c.active.Store(upstream)
	return c
}

func (c *cluster) hasStandby() bool { return len(c.peers) > 1 }

// RoundTrip follows a standby's redirect, so that the client never learns a way round
// the proxy. Requests about one server, such as /jmx, always go to the upstream.
func (c *cluster) RoundTrip(r *http.Request) (*http.Response, error) {
	path := r.URL.Path
	if !needsActive(path) {
		return c.transport.RoundTrip(r)
	}
	if r = r.Clone(r.Context()); r.Body != nil && r.GetBody == nil && c.hasStandby() {
		if _, err := front.HoldBody(r); err != nil {
			return nil, err
		}
	}
	for range maxHops {
		target := c.active.Load()
		hop := r.Clone(r.Context())
		hop.URL.Scheme, hop.URL.Host, hop.Host = target.Scheme, target.Host, ""
		response, err := c.transport.RoundTrip(hop)
		switch {
		case err != nil:
			if r.Context().Err() == nil || errors.Is(r.Context().Err(), context.DeadlineExceeded) {
				c.active.CompareAndSwap(target, c.upstream)
			}
			if !front.NotDialled(err) || target == c.upstream || !front.Rewind(r) {
				return nil, err
			}
		case response.StatusCode != http.StatusTemporaryRedirect:
			return response, nil
		case response.Header.Get("Location") == "":
			// No server is active, and "Refresh: 5;url=..." names the standby.
			if delay, _, found := strings.Cut(response.Header.Get("Refresh"), ";"); found {
				response.Header.Set("Refresh", delay)
			}
			return response, nil
		default:
			if err := c.redirect(response); err != nil {
				_ = response.Body.Close()
				return nil, err
			}
			// The standby has used up a SPNEGO token. The client's next try goes to the active.
			if negotiates(r.Header) || !front.Rewind(r) {
				response.Header.Set("Location", (&url.URL{Path: cleanPath(path), RawQuery: r.URL.RawQuery}).String())
				return response, nil
			}
			_ = response.Body.Close()
		}
	}
	return nil, front.OwnError(fmt.Errorf("%w: no active ResourceManager was reached in %d tries", proxy.ErrNotSent, maxHops))
}

// redirect takes the peer that a standby names for the active one. The standby may
// know it by another name than the configuration does.
func (c *cluster) redirect(response *http.Response) error {
	to, err := response.Location()
	if err != nil {
		return front.OwnError(fmt.Errorf("%w: the standby's redirect cannot be read", proxy.ErrNotSent))
	}
	ctx := response.Request.Context()
	i := slices.IndexFunc(c.peers, func(peer *url.URL) bool { return peer.Scheme == to.Scheme && peer.Host == to.Host })
	if i < 0 {
		i = slices.IndexFunc(c.peers, func(peer *url.URL) bool { return c.sameServer(ctx, peer, to) })
	}
	if i < 0 {
		return front.OwnError(fmt.Errorf("%w: the upstream is a standby, and the active ResourceManager %s://%s is not an upstream in yarn.rest",
			proxy.ErrNotSent, to.Scheme, to.Host))
	}
	c.active.Store(c.peers[i])
	return nil
}

func (c *cluster) sameServer(ctx context.Context, a, b *url.URL) bool {
	usualPort := map[string]string{"http": "80", "https": "443"}[a.Scheme]
	if a.Scheme != b.Scheme || cmp.Or(a.Port(), usualPort) != cmp.Or(b.Port(), usualPort) {
		return false
	}
	// A name that does not resolve matches nothing.
	ours, _ := c.lookup(ctx, a.Hostname())
	theirs, _ := c.lookup(ctx, b.Hostname())
	return slices.ContainsFunc(ours, func(address string) bool { return slices.Contains(theirs, address) })
}

// ask reads a resource from the active ResourceManager, as a caller.
func ask[T any](ctx context.Context, c *cluster, as rights, path ...string) (reply T, err error) {
	ctx, cancel := context.WithTimeout(ctx, askTimeout)
	defer cancel()
	target := url.URL{Scheme: c.upstream.Scheme, Host: c.upstream.Host, RawQuery: as.query}
	request, err := http.NewRequestWithContext(ctx, http.MethodGet, target.JoinPath(path...).String(), nil)
	if err != nil {
		return reply, err
	}
	request.Header = http.Header{"Accept": {jsonType}, "User-Agent": {"rmproxy"}}
	if as.cookie != "" {
		request.Header.Set("Cookie", as.cookie)
	}
	response, err := c.RoundTrip(request)
	if err != nil {
		return reply, err
	}
	defer func() { _ = response.Body.Close() }()
	body, done, err := c.replies.Read(ctx, response.Body)
	if err == nil {
		defer done()
	}
	switch status := response.StatusCode; {
	case status == http.StatusUnauthorized, status == http.StatusForbidden:
		return reply, errDenied
	case status == http.StatusNotFound:
		return reply, errNotFound
	case status != http.StatusOK:
		return reply, front.OwnError(fmt.Errorf("status %d", status))
	case err != nil:
		return reply, err
	}
	err = json.Unmarshal(body, &reply)
	return reply, err
}
