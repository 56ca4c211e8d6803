// Package mesos is the front for a Mesos master's v1 scheduler API. A framework launches tasks on the
// offers that it is sent, so the front paces it by declining offers in its place. It adopts each task that
// an ACCEPT launches, and reads what becomes of it from the SUBSCRIBE stream.
package mesos

import (
	"log/slog"
	"maps"
	"net/http"
	"net/url"
	"path"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"golang.org/x/sync/semaphore"
	"k8s.io/apimachinery/pkg/util/cache"

	"github.com/rmproxy/rmproxy/internal/admission"
	"github.com/rmproxy/rmproxy/internal/admission/blame"
	"github.com/rmproxy/rmproxy/internal/front"
	"github.com/rmproxy/rmproxy/proxy"
)

// Name is the front's, in the state file and in the names of its workloads.
const Name = "mesos"

const (
	streamHeader  = "Mesos-Stream-Id"
	callHeadBytes = 1 << 10
	// farewellWait is how long a stop waits for frameworks to answer the events that they have been sent.
	farewellWait = 10 * time.Second
)

// Options are what a front needs.
type Options struct {
	// Masters are tried in turn until one names the leader. They have no path.
	Masters  []*url.URL
	Core     *admission.Core
	Steering blame.Cluster
	// Transport reaches the masters. With nil it is the network.
	Transport http.RoundTripper
	Log       *slog.Logger
}

// Front implements proxy.Front for the scheduler API.
type Front struct {
	options  Options
	leader   *leader
	accepted *cache.LRUExpireCache // fingerprints of ACCEPTs that the master has taken
	room     *semaphore.Weighted   // for the bytes of large events
	stopping atomic.Bool

	mu            sync.Mutex
	frameworks    map[string]*framework    // by id
	subscriptions map[string]*subscription // by stream id
}

// New returns a front. It opens no connection.
func New(options Options) *Front {
	options.Steering.Hindsight = true
	return &Front{
		options: options, leader: newLeader(options.Masters, options.Transport),
		accepted: cache.NewLRUExpireCache(maxAccepts), room: semaphore.NewWeighted(maxRecordBytes),
		frameworks: map[string]*framework{}, subscriptions: map[string]*subscription{},
	}
}

// ProxyConfig sets up a proxy for this front. An ACCEPT past its limits goes unguarded, since a
// framework seldom survives a call that fails.
func (f *Front) ProxyConfig() proxy.Config {
	config := front.ProxyConfig(f.options.Core, proxy.Config{Upstream: f.options.Masters[0], Front: f, Transport: f, Log: f.options.Log})
	config.Lenient = func() bool { return true }
	return config
}

// IsCreate picks the ACCEPT calls of the frameworks that have subscribed here. It also notes
// a REVIVE, whose offers may outrun its answer.
func (f *Front) IsCreate(r *http.Request) bool {
	s := f.subscriptionOf(r)
	if s == nil {
		return false
	}
	head, _ := front.PeekBody(r, callHeadBytes) // the rest will fail too
	kind := codecOf(r.Header).callType(head)
	if kind == reviveCall {
		s.framework.revived()
	}
	return kind == acceptCall
}

// Error is plain text, as the master's are. A master that gives no answer is reported as one that is
// not ready: frameworks try again after 503, and give up after 502.
func (f *Front) Error(status int, message string) *proxy.Answer {
	if status == http.StatusBadGateway || status == http.StatusGatewayTimeout {
		status = http.StatusServiceUnavailable
	}
	header := http.Header{"Content-Type": {"text/plain; charset=utf-8"}, "X-Content-Type-Options": {"nosniff"}}
	return &proxy.Answer{Status: status, Header: header, Body: []byte(message)}
}

// RoundTrip takes a request to the leading master.
func (f *Front) RoundTrip(r *http.Request) (*http.Response, error) {
	if isCall(r) && r.Header.Get(streamHeader) == "" {
		return f.subscribe(r)
	}
	s := f.subscriptionOf(r)
	if s == nil || s.ctx.Err() != nil {
		return f.leader.RoundTrip(r)
	}
	response, err := f.leader.sendTo(s.address, r)
	if err == nil && response.StatusCode == http.StatusAccepted {
		s.credentials.Store(new(credentialsOf(r)))
	}
	return response, err
}

// Dismiss comes before the listener closes, since a framework survives the end of its stream but
// seldom a call that fails. It ends the streams, and serves calls until each framework has asked to
// subscribe again, which shows that it has dealt with all of its events.
func (f *Front) Dismiss() {
	f.stopping.Store(true)
	subscriptions, overdue := f.listed(), time.After(farewellWait)
	for _, s := range subscriptions {
		go s.end()
	}
	for _, s := range subscriptions {
		select {
		case <-s.left:
		case <-overdue:
			return
		}
	}
}

func (f *Front) cameBack(info frameworkInfo) {
	for _, s := range f.listed() {
		if s.info.Name == info.Name && (info.ID.Value == "" || info.ID.Value == s.framework.id) {
			s.leave()
		}
	}
}

func (f *Front) listed() []*subscription {
	f.mu.Lock()
	defer f.mu.Unlock()
	return slices.Collect(maps.Values(f.subscriptions))
}

// Close ends all starts.
func (f *Front) Close() {
	f.mu.Lock()
	defer f.mu.Unlock()
	for _, s := range f.subscriptions {
		s.cancel(nil)
	}
	for _, fw := range f.frameworks {
		f.forgetLocked(fw)
	}
	f.leader.close()
}

func (f *Front) subscriptionOf(r *http.Request) *subscription {
	if !isCall(r) {
		return nil
	}
	f.mu.Lock()
	defer f.mu.Unlock()
	return f.subscriptions[r.Header.Get(streamHeader)]
}

func isCall(r *http.Request) bool {
	clean := path.Clean(r.URL.Path)
	return r.Method == http.MethodPost && r.ContentLength != 0 && (clean == "/api/v1/scheduler" || clean == "/master/api/v1/scheduler")
}

func credentialsOf(r *http.Request) http.Header {
	return http.Header{"Authorization": r.Header["Authorization"], "Cookie": r.Header["Cookie"]}
}
