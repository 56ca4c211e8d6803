package server

import (
	"container/list"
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
	"sync"
	"sync/atomic"
	"time"

	"golang.org/x/time/rate"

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
	if at.name == ownerName {
		log = slog.New(slog.DiscardHandler) // anyone could fill the master's log with failed handshakes
	}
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
		if s.finish != nil {
			s.finish()
			grace, stop := context.WithTimeout(context.Background(), shutdownGrace) // for the last answers to go out
			defer stop()
			_ = server.Shutdown(grace)
		}
		_ = server.Close()
	})
	s.serve(at, func(l net.Listener) (err error) {
		if tlsConfig != nil {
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

// maxConnections leaves room for watches and leases beside all the creates that may be in progress.
const maxConnections = 5000

// connections bounds those of one HTTP listener. Room is made at the cost of the one that
// has gone longest without a request, so callers who say nothing cannot shut the others out.
type connections struct {
	limit   int
	log     *slog.Logger
	warning rate.Sometimes

	mu    sync.Mutex
	open  map[net.Conn]*list.Element // nil while it serves a request
	quiet list.List                  // of net.Conn, longest first
}

func newConnections(limit int, log *slog.Logger) *connections {
	return &connections{limit: limit, log: log, warning: rate.Sometimes{Interval: time.Minute}, open: map[net.Conn]*list.Element{}}
}

// track is an http.Server's ConnState.
func (c *connections) track(conn net.Conn, state http.ConnState) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if _, known := c.open[conn]; !known && state != http.StateNew {
		return
	}
	c.forgetLocked(conn)
	switch state {
	case http.StateNew, http.StateIdle:
		c.open[conn] = c.quiet.PushBack(conn)
	case http.StateActive:
		c.open[conn] = nil
	case http.StateHijacked, http.StateClosed:
	}
	if len(c.open) > c.limit {
		quietest := c.quiet.Front().Value.(net.Conn) // the newcomer, if all others are busy
		c.forgetLocked(quietest)
		go quietest.Close() // TLS may wait for its peer
		c.warning.Do(func() { c.log.Warn("too many connections: closing those that have no request", "limit", c.limit) })
	}
}

func (c *connections) forgetLocked(conn net.Conn) {
	if element := c.open[conn]; element != nil {
		c.quiet.Remove(element)
	}
	delete(c.open, conn)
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
	l, err := new(net.ListenConfig).Listen(context.Background(), "tcp", address)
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
