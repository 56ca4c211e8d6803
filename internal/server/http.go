package server

import (
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"log/slog"
	"net"
	"net/http"
	"net/url"
	"slices"
	"strconv"
	"sync/atomic"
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
	config.MaxCreates = s.capacity.creates
	handler, err := proxy.New(config)
	if err != nil {
		return err
	}
	// Each create has a time limit, and one that is cut off may leave a pod that nobody follows.
	s.closers = append(s.closers, func() { _ = handler.Drain(context.Background()) })
	s.serveHTTP(at, tlsConfig, handler, slog.String("upstream", config.Upstream.Redacted()))
	return nil
}

// A crowd is the callers of one or more listeners.
type crowd struct {
	connections *connections
	requests    *requests
}

func newCrowd(room capacity, log *slog.Logger) crowd {
	return crowd{newConnections(room.connections, room.arrivingBytes, log), newRequests(room.requests, room.headerBytes)}
}

// serveHTTP serves until the fronts have closed.
func (s *Server) serveHTTP(at *socket, tlsConfig *tls.Config, handler http.Handler, attrs ...slog.Attr) {
	// cancel ends the requests that Close does not reach: upgraded connections.
	requests, cancel := context.WithCancel(context.Background())
	log, crowd := s.log.With("listener", at.name), s.frontCrowd
	if at.name == ownerName {
		log = slog.New(slog.DiscardHandler) // anyone could fill the master's log with failed handshakes
	}
	if at.name == ownerName || at.name == adminName {
		crowd = newCrowd(adminCapacity, log) // so that busy fronts fail no probe
	}
	server := &http.Server{
		Handler:                      crowd.requests.limit(handler),
		TLSConfig:                    tlsConfig,
		ReadHeaderTimeout:            headerTimeout,
		MaxHeaderBytes:               maxHeaderBytes,
		HTTP2:                        &http.HTTP2Config{MaxReadFrameSize: 16 << 10}, // held for each connection; the default is 1 MiB
		ConnState:                    crowd.connections.track,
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
		if s.finish != nil {
			s.finish()
			grace, stop := context.WithTimeout(context.Background(), shutdownGrace) // for the last answers to go out
			defer stop()
			_ = server.Shutdown(grace)
		}
		_ = server.Close()
	})
	s.serve(at, func(l net.Listener) (err error) {
		if l = (meteredListener{l, crowd.connections}); tlsConfig != nil {
			err = server.ServeTLS(l, "", "")
		} else {
			err = server.Serve(l)
		}
		if errors.Is(err, http.ErrServerClosed) || errors.Is(err, net.ErrClosed) {
			return nil
		}
		return err
	}, attrs...)
}

// A socket is an open port, whatever is spoken on it.
type socket struct {
	net.Listener
	name string
	used atomic.Bool // a client has connected
}

// listen opens a socket that closes with the server.
func (s *Server) listen(name, address string) (*socket, error) {
	if address == "" {
		return nil, fmt.Errorf(`%s.listen is missing: only "rmproxy exec" picks a port by itself`, name)
	}
	open := s.open
	if open == nil {
		open = new(net.ListenConfig).Listen
	}
	l, err := open(context.Background(), "tcp", address)
	if err != nil {
		return nil, fmt.Errorf("%s.listen: %w", name, err)
	}
	at := &socket{Listener: l, name: name}
	s.sockets = append(s.sockets, at)
	return at, nil
}

func (s *socket) Accept() (net.Conn, error) {
	conn, err := s.Listener.Accept()
	if err == nil {
		s.used.Store(true)
	}
	return conn, err
}

// local is the address at which a process on this host reaches the socket.
func (s *socket) local() *net.TCPAddr {
	own := *s.Addr().(*net.TCPAddr)
	if own.IP.IsUnspecified() {
		own.IP = net.IPv4(127, 0, 0, 1)
	}
	return &own
}

func (s *socket) onLoopback() bool { return s.Addr().(*net.TCPAddr).IP.IsLoopback() }

// checkUpstream fails if a URL plainly leads back to this socket.
func (s *socket) checkUpstream(u *url.URL) error {
	own := s.Addr().(*net.TCPAddr)
	ip := net.ParseIP(u.Hostname())
	if u.Hostname() == "localhost" {
		ip = net.IPv4(127, 0, 0, 1)
	}
	if u.Port() == strconv.Itoa(own.Port) && (own.IP.Equal(ip) || own.IP.IsUnspecified() && ip.IsLoopback()) {
		return fmt.Errorf("the upstream %s is the proxy's own listener: redirect only the job manager, not rmproxy", u.Host)
	}
	return nil
}
