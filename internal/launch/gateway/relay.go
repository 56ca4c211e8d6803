package gateway

import (
	"context"
	"crypto/tls"
	"crypto/x509"
	"errors"
	"log/slog"
	"net"
	"net/http"
	"net/url"
	"sync"
	"sync/atomic"
	"time"

	"golang.org/x/time/rate"
	"k8s.io/apimachinery/pkg/util/wait"
	"k8s.io/client-go/rest"

	"github.com/rmproxy/rmproxy/internal/front/kube"
	"github.com/rmproxy/rmproxy/proxy"
)

const (
	// patience ends, with one more dial, before the 10 s after which Flink and Spark give a create up.
	patience, dialTimeout = 7 * time.Second, 2 * time.Second
	redialPause           = 50 * time.Millisecond
	// glance is all that a create waits for a holder that has been given up.
	glance = 100 * time.Millisecond
	// finishTimeout outlasts the API server's answer to a create.
	finishTimeout = 40 * time.Second
)

// A relay sends creates to the pod in charge, and all else straight to the API server. So
// watches and leases depend on no pod but the one that they came to.
type relay struct {
	lease            *lease
	direct, toHolder http.Handler
	log              *slog.Logger
	warning          rate.Sometimes
	creates          atomic.Int64 // under way
	gaveUpOn         atomic.Pointer[silence]
}

// A silence is that of a holder for which a create has waited in vain.
type silence struct {
	holder peer
	cause  error

	mu     sync.Mutex
	trying <-chan struct{} // nil between tries, and closed after a glance
}

type connKey struct{}

func newRelay(upstream *rest.Config, l *lease, log *slog.Logger) (*relay, error) {
	passage, err := kube.Passage(upstream)
	if err != nil {
		return nil, err
	}
	r := &relay{lease: l, log: log, warning: rate.Sometimes{Interval: time.Minute}}
	passage.Log = log
	if r.direct, err = proxy.New(passage); err != nil {
		return nil, err
	}
	// Each create brings a connection of its own. A kept one might lead to a pod that is handing over,
	// and a create that has been sent cannot be sent again.
	passage.Upstream, passage.UpgradeTransport = &url.URL{Scheme: "https", Host: "localhost"}, nil
	passage.Transport = &http.Transport{
		DisableKeepAlives: true, DisableCompression: true,
		DialTLSContext: func(ctx context.Context, _, _ string) (net.Conn, error) { return ctx.Value(connKey{}).(net.Conn), nil },
	}
	r.toHolder, err = proxy.New(passage)
	return r, err
}

func (r *relay) ServeHTTP(w http.ResponseWriter, request *http.Request) {
	if !kube.MayCreate(request) {
		r.direct.ServeHTTP(w, request)
		return
	}
	r.creates.Add(1)
	defer r.creates.Add(-1)
	ctx := request.Context()
	switch conn, err := r.reach(ctx); {
	case err == nil:
		defer conn.Close()
		r.toHolder.ServeHTTP(w, request.WithContext(context.WithValue(ctx, connKey{}, conn)))
	case ctx.Err() == nil: // a job without its guard is better than no job
		r.warning.Do(func() { r.log.Error("cannot reach the pod in charge: creates go unguarded", "cause", err.Error()) })
		r.direct.ServeHTTP(w, request)
	}
}

// reach waits out a change of hands.
func (r *relay) reach(ctx context.Context) (net.Conn, error) {
	for began := time.Now(); ; time.Sleep(redialPause) {
		holder := r.lease.holder()
		if s := r.gaveUpOn.Load(); s != nil && s.holder == holder && r.lasts(s) {
			r.lease.hurry()
			return nil, s.cause
		}
		conn, err := dial(ctx, holder)
		if err == nil {
			r.gaveUpOn.Store(nil)
			return conn, nil
		}
		r.lease.hurry()
		if ctx.Err() != nil {
			return nil, err
		}
		if time.Since(began) > patience && (holder == r.lease.holder() || time.Since(began) > patience+dialTimeout) { // a new one gets a try
			r.gaveUpOn.Store(&silence{holder: holder, cause: err})
			return nil, err
		}
	}
}

// lasts tries the holder again in the background. Where a NetworkPolicy drops the packets, each
// create would otherwise wait for a dial's time-out.
func (r *relay) lasts(s *silence) bool {
	s.mu.Lock()
	if s.trying == nil {
		try, over := context.WithTimeout(context.Background(), glance)
		s.trying = try.Done()
		go func() {
			defer over()
			if conn, err := dial(context.Background(), s.holder); err == nil {
				r.gaveUpOn.CompareAndSwap(s, nil)
				_ = conn.Close()
			}
			s.mu.Lock()
			defer s.mu.Unlock()
			s.trying = nil
		}()
	}
	trying := s.trying
	s.mu.Unlock()
	<-trying
	return r.gaveUpOn.Load() == s
}

func dial(ctx context.Context, to peer) (net.Conn, error) {
	roots := x509.NewCertPool()
	if !roots.AppendCertsFromPEM([]byte(to.ca)) {
		return nil, errors.New("no pod holds the lease")
	}
	dialer := tls.Dialer{NetDialer: &net.Dialer{Timeout: dialTimeout}, Config: &tls.Config{MinVersion: tls.VersionTLS13, RootCAs: roots}}
	return dialer.DialContext(ctx, "tcp", to.address)
}

func (r *relay) finish() {
	_ = wait.PollUntilContextTimeout(context.Background(), redialPause, finishTimeout, true, func(context.Context) (bool, error) {
		return r.creates.Load() == 0, nil
	})
}
