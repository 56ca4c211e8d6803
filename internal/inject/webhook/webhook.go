// Package webhook injects the sidecar into labeled pods as the API server admits them.
// It refuses nothing.
package webhook

import (
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"log/slog"
	"net"
	"net/http"
	"sync"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/rmproxy/rmproxy/internal/inject"
)

// requestTimeout is the longest that an API server waits for a webhook.
const requestTimeout = 30 * time.Second

// Options say where to serve and what to inject. The files are read anew for each use.
type Options struct {
	Listen            string
	CertFile, KeyFile string
	// Certificate, if set, takes the place of those files.
	Certificate func(*tls.ClientHelloInfo) (*tls.Certificate, error)
	// ConfigFile, if set, gives Sidecar its Config.
	ConfigFile string
	Sidecar    inject.Options
	// LimitRanges, if set, lists those of a namespace.
	LimitRanges func(ctx context.Context, namespace string) ([]corev1.LimitRange, error)
}

// Run serves until ctx ends, and then finishes the reviews under way.
func Run(ctx context.Context, options Options, log *slog.Logger) error {
	if options.Certificate == nil {
		certificate, err := newLatest("certificate", log, func() (*tls.Certificate, error) {
			pair, err := tls.LoadX509KeyPair(options.CertFile, options.KeyFile)
			return &pair, err
		})
		if err != nil {
			return fmt.Errorf("--tls-cert and --tls-key: %w", err)
		}
		options.Certificate = func(*tls.ClientHelloInfo) (*tls.Certificate, error) { return certificate.get(), nil }
	}
	handler, err := newHandler(options, log)
	if err != nil {
		return err
	}
	listener, err := new(net.ListenConfig).Listen(ctx, "tcp", options.Listen)
	if err != nil {
		return fmt.Errorf("--listen: %w", err)
	}
	server := &http.Server{
		Handler:     handler,
		TLSConfig:   &tls.Config{MinVersion: tls.VersionTLS12, GetCertificate: options.Certificate},
		ReadTimeout: requestTimeout, WriteTimeout: requestTimeout, IdleTimeout: 10 * time.Minute,
		ErrorLog: slog.NewLogLogger(log.Handler(), slog.LevelWarn),
	}
	log.Info("listening", "listener", "webhook", "address", listener.Addr().String())
	failed := make(chan error, 1)
	go func() { failed <- server.ServeTLS(listener, "", "") }()
	select {
	case err := <-failed:
		return err
	case <-ctx.Done():
	}
	grace, stop := context.WithTimeout(context.WithoutCancel(ctx), 5*time.Second)
	defer stop()
	if err := server.Shutdown(grace); !errors.Is(err, context.DeadlineExceeded) {
		return err
	}
	return server.Close()
}

func newHandler(options Options, log *slog.Logger) (http.Handler, error) {
	sidecar, err := newLatest("configuration", log, func() (sidecar inject.Options, err error) {
		if sidecar = options.Sidecar; options.ConfigFile != "" {
			sidecar.Config, err = inject.ReadConfig(options.ConfigFile)
		}
		return sidecar, err
	})
	if err != nil {
		return nil, err
	}
	mux := http.NewServeMux()
	mux.Handle("POST /inject", &reviewer{sidecar: sidecar.get, limitRanges: options.LimitRanges, log: log})
	mux.HandleFunc("GET /healthz", func(w http.ResponseWriter, _ *http.Request) { _, _ = fmt.Fprintln(w, "ok") })
	return mux, nil
}

// latest is what some files held when they last could be read. Uses are rare enough,
// one for each connection or manager pod, that each reads them.
type latest[T any] struct {
	what string
	log  *slog.Logger
	read func() (T, error)

	mu      sync.Mutex
	value   T
	failure string // already logged
}

func newLatest[T any](what string, log *slog.Logger, read func() (T, error)) (*latest[T], error) {
	value, err := read()
	return &latest[T]{what: what, log: log, read: read, value: value}, err
}

func (l *latest[T]) get() T {
	l.mu.Lock()
	defer l.mu.Unlock()
	value, err := l.read()
	if err == nil {
		l.value, l.failure = value, ""
	} else if err.Error() != l.failure {
		l.failure = err.Error()
		l.log.Error("reload failed: the old "+l.what+" stays", "cause", l.failure)
	}
	return l.value
}
