package server

import (
	"context"
	"crypto/tls"
	"errors"
	"log/slog"
	"net"
	"net/http"
	"slices"
	"time"

	"github.com/rmproxy/rmproxy/proxy"
)

const (
	headerTimeout = 10 * time.Second
	// maxHeaderBytes is Hadoop's own limit, and many times a service account's token.
	maxHeaderBytes = 64 << 10
	// idleTimeout outlasts the clients' own, so that they are the ones to close a connection.
	idleTimeout = 10 * time.Minute
	// shutdownGrace lets short requests, such as a lease renewal, finish. Watches never do.
	shutdownGrace = 500 * time.Millisecond
)

// serveProxy serves an HTTP front.
func (s *Server) serveProxy(at *socket, tlsConfig *tls.Config, config proxy.Config) error {
	if err := at.checkUpstream(config.Upstream); err != nil {
		return err
	}
	handler, err := proxy.New(config)
	if err != nil {
		return err
	}
	// Each create has a time limit, and one that is cut off may leave a pod that nobody follows.
	s.closers = append(s.closers, func() { _ = handler.Drain(context.Background()) })
	s.serveHTTP(at, tlsConfig, handler, slog.String("upstream", config.Upstream.Redacted()))
	return nil
}

// serveHTTP serves until the fronts have closed.
func (s *Server) serveHTTP(at *socket, tlsConfig *tls.Config, handler http.Handler, attrs ...slog.Attr) {
	// cancel ends the requests that Close does not reach: upgraded connections.
	requests, cancel := context.WithCancel(context.Background())
	log := s.log.With("listener", at.name)
	server := &http.Server{
		Handler:                      handler,
		TLSConfig:                    tlsConfig,
		ReadHeaderTimeout:            headerTimeout,
		MaxHeaderBytes:               maxHeaderBytes,
		ConnState:                    newConnections(maxConnections, log).track,
		IdleTimeout:                  idleTimeout,
		DisableGeneralOptionsHandler: true,
		BaseContext:                  func(net.Listener) context.Context { return requests },
		ErrorLog:                     slog.NewLogLogger(log.Handler(), slog.LevelWarn),
	}
	s.closers = slices.Insert(s.closers, 0, func() {
		defer cancel()
		grace, stop := context.WithTimeout(context.Background(), shutdownGrace)
		defer stop()
		_ = server.Shutdown(grace)
		_ = server.Close()
	})
	s.serve(at, func(l net.Listener) (err error) {
		if tlsConfig != nil {
			err = server.ServeTLS(l, "", "")
		} else {
			err = server.Serve(l)
		}
		if errors.Is(err, http.ErrServerClosed) {
			return nil
		}
		return err
	}, attrs...)
}
