// Package proxy is an HTTP reverse proxy that guards creates and passes all else.
//
// A Front tells the two apart. Ordinary traffic is streamed through unchanged,
// upgrades included. A create is read whole, collapsed with its duplicates, admitted
// by the front, and then sent on a context of its own: it is never sent after its
// callers have left, and never cut off once it has been sent.
package proxy

import (
	"context"
	"errors"
	"log/slog"
	"net/http"
	"net/http/httputil"
	"net/url"
	"sync"

	"github.com/gorilla/mux"
	"go.opentelemetry.io/otel/trace"
	"go.opentelemetry.io/otel/trace/noop"
	"golang.org/x/sync/semaphore"

	"github.com/rmproxy/rmproxy/dedupe"
)

// Config says where a proxy forwards and what it guards.
type Config struct {
	Upstream *url.URL
	Front    Front
	// Transport reaches the upstream. It should add no credentials and have compression
	// disabled, so that requests arrive as they were sent.
	Transport http.RoundTripper
	// UpgradeTransport carries requests with an Upgrade header, which HTTP/2 cannot.
	// It may be nil if Transport speaks only HTTP/1.
	UpgradeTransport http.RoundTripper
	// Tracer, if set, traces creates, in the trace of a caller's traceparent header. The
	// request's span is in the context of each call to the Front.
	Tracer trace.Tracer
	// MaxCreates is how many creates may be in progress at one time. With 0 it is 4,096.
	// A sixth of them are sent at one time, and eight more of each Group. The rest wait.
	MaxCreates int
	// Lenient, if set, is asked about a create that is past a limit of the proxy's own.
	// With true it is streamed through unguarded, where it would have been refused.
	Lenient func() bool
	// Log, if set, hears of broken streams, at debug level.
	Log *slog.Logger
}

// Proxy is an http.Handler. Its server should have no WriteTimeout, which would cut watches.
type Proxy struct {
	front      Front
	upstream   *url.URL
	tracer     trace.Tracer
	lenient    func() bool
	router     *mux.Router
	reverse    httputil.ReverseProxy
	dedupe     *dedupe.Group[sharedAnswer]
	places     *semaphore.Weighted // creates in progress
	buffered   *semaphore.Weighted // their bytes, beyond what their places hold
	groups     groupCount          // of the bytes of bodies
	spareSends groupCount
	sending    *semaphore.Weighted // those that are at the upstream
	large      *semaphore.Weighted // the bytes of their large answers
	maxPlaces  int

	draining context.Context
	drain    context.CancelFunc
	mu       sync.Mutex // orders creates.Add before Drain's wait
	creates  sync.WaitGroup
}

// New returns a proxy. It opens no connection.
func New(config Config) (*Proxy, error) {
	if config.Upstream == nil || config.Front == nil || config.Transport == nil {
		return nil, errors.New("proxy: Upstream, Front and Transport are required")
	}
	places := maxPlaces
	if config.MaxCreates > 0 {
		places = config.MaxCreates
	}
	p := &Proxy{
		front:      config.Front,
		upstream:   config.Upstream,
		tracer:     config.Tracer,
		lenient:    config.Lenient,
		dedupe:     dedupe.New[sharedAnswer](maxKeptBytes),
		places:     semaphore.NewWeighted(int64(places)),
		buffered:   semaphore.NewWeighted(maxBufferedBytes),
		groups:     groupCount{limit: maxGroupBytes, count: map[string]int{}},
		spareSends: groupCount{limit: maxSpareSends, count: map[string]int{}},
		large:      semaphore.NewWeighted(maxLargeBytes),
		sending:    semaphore.NewWeighted(int64(max(places/sendingShare, 1))),
		maxPlaces:  places,
	}
	if p.tracer == nil {
		p.tracer = noop.Tracer{}
	}
	p.draining, p.drain = context.WithCancel(context.Background())
	p.reverse = newReverseProxy(config)
	p.reverse.ErrorHandler = func(w http.ResponseWriter, r *http.Request, err error) {
		_ = write(w, r, p.front.Error(noAnswer(err)), "")
	}

	p.router = mux.NewRouter()
	p.router.MatcherFunc(func(r *http.Request, _ *mux.RouteMatch) bool { return p.front.IsCreate(r) }).
		HandlerFunc(p.serveCreate)
	p.router.NewRoute().HandlerFunc(p.pass)
	return p, nil
}

// ServeHTTP forwards one request.
func (p *Proxy) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	// The router's own ServeHTTP would copy the request twice, for variables that no route has.
	var match mux.RouteMatch
	p.router.Match(r, &match) // the last route takes all
	match.Handler.ServeHTTP(w, r)
}

// Drain answers waiting and future creates with 503, and returns when those that were
// sent have been answered, or with the error of ctx. Other traffic goes on.
func (p *Proxy) Drain(ctx context.Context) error {
	p.mu.Lock()
	p.drain()
	p.mu.Unlock()
	answered := make(chan struct{})
	go func() {
		p.creates.Wait()
		close(answered)
	}()
	select {
	case <-answered:
		return nil
	case <-ctx.Done():
		return ctx.Err()
	}
}

// beginCreate reports whether a create may begin; if so, call p.creates.Done after it.
func (p *Proxy) beginCreate() bool {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.draining.Err() != nil {
		return false
	}
	p.creates.Add(1)
	return true
}
