// Package memnet serves HTTP over pipes for tests. A goroutine that waits on a socket
// stops the clock of testing/synctest; one that waits on a pipe does not.
package memnet

import (
	"context"
	"errors"
	"net"
	"net/http"
	"sync"
	"sync/atomic"
	"testing"
)

// Server is an HTTP server that only Dial reaches.
type Server struct {
	// Down makes Dial fail.
	Down atomic.Bool

	conns  chan net.Conn
	closed chan struct{}
	once   sync.Once
}

// Listen returns a server that its caller must serve.
func Listen() *Server { return &Server{conns: make(chan net.Conn), closed: make(chan struct{})} }

// Serve runs a server until the test ends.
func Serve(t *testing.T, handler http.Handler) *Server {
	t.Helper()
	s := Listen()
	server := &http.Server{Handler: handler}
	go func() { _ = server.Serve(s) }()
	t.Cleanup(func() { _ = server.Close() })
	return s
}

// Dial connects to the server, whatever the address.
func (s *Server) Dial(context.Context, string, string) (net.Conn, error) {
	if !s.Down.Load() {
		client, server := net.Pipe()
		select {
		case s.conns <- server:
			return client, nil
		case <-s.closed:
		}
	}
	return nil, errors.New("connection refused")
}

// Transport returns a new way to the server.
func (s *Server) Transport() *http.Transport {
	return &http.Transport{DialContext: s.Dial, DisableCompression: true}
}

// Accept implements net.Listener.
func (s *Server) Accept() (net.Conn, error) {
	select {
	case conn := <-s.conns:
		return conn, nil
	case <-s.closed:
		return nil, net.ErrClosed
	}
}

// Close implements net.Listener.
func (s *Server) Close() error {
	s.once.Do(func() { close(s.closed) })
	return nil
}

// Addr implements net.Listener.
func (s *Server) Addr() net.Addr { return &net.UnixAddr{Name: "memnet"} }
