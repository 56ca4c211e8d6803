package server

import (
	"container/list"
	"crypto/tls"
	"errors"
	"log/slog"
	"net"
	"net/http"
	"sync"
	"sync/atomic"
	"time"

	"golang.org/x/time/rate"
)

// connections bounds those of some HTTP listeners, and the headers that are still arriving on them. Room
// is made at the cost of the one that has gone longest without a request, or has the most unfinished
// headers, so callers who say nothing, or never finish, cannot shut the others out.
type connections struct {
	limit, maxArrivingBytes int
	log                     *slog.Logger
	tooMany, tooSlow        rate.Sometimes

	mu              sync.Mutex
	open            int
	quiet, arriving list.List // of *meteredConn, longest first
	arrivingBytes   int
}

func newConnections(limit, maxArrivingBytes int, log *slog.Logger) *connections {
	c := &connections{limit: limit, maxArrivingBytes: maxArrivingBytes, log: log}
	c.tooMany.Interval, c.tooSlow.Interval = time.Minute, time.Minute
	return c
}

// A meteredListener has its connections counted.
type meteredListener struct {
	net.Listener
	table *connections
}

func (l meteredListener) Accept() (net.Conn, error) {
	conn, err := l.Listener.Accept()
	if err != nil {
		return nil, err
	}
	limitUnsent(conn, l.table.count())
	return &meteredConn{Conn: conn, table: l.table}, nil
}

// A meteredConn lies below any TLS.
type meteredConn struct {
	net.Conn
	table *connections
	busy  atomic.Bool
	// unanswered is what has been read, with no request in progress, since the last write. So a TLS handshake is not in it.
	unanswered atomic.Int64

	// The table's lock guards the rest.
	open            bool
	quiet, arriving *list.Element
	charged         int
}

// Read charges for the earlier reads, which are now known not to have been enough.
func (m *meteredConn) Read(p []byte) (int, error) {
	if held := m.unanswered.Load(); held > 0 {
		m.table.charge(m, int(held))
	}
	n, err := m.Conn.Read(p)
	if !m.busy.Load() {
		m.unanswered.Add(int64(n))
	}
	return n, err
}

func (m *meteredConn) Write(p []byte) (int, error) {
	if m.unanswered.Swap(0) > 0 {
		m.table.charge(m, 0)
	}
	return m.Conn.Write(p)
}

// CloseWrite lets a refusal be read before the close resets the connection.
func (m *meteredConn) CloseWrite() error {
	if conn, ok := m.Conn.(interface{ CloseWrite() error }); ok {
		return conn.CloseWrite()
	}
	return errors.ErrUnsupported
}

func (c *connections) count() int {
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.open
}

// track is an http.Server's ConnState.
func (c *connections) track(conn net.Conn, state http.ConnState) {
	if secured, ok := conn.(*tls.Conn); ok {
		conn = secured.NetConn()
	}
	m := conn.(*meteredConn)
	m.busy.Store(state != http.StateNew && state != http.StateIdle)
	m.unanswered.Store(0)
	if quietest := c.move(m, state); quietest != nil {
		_ = quietest.Close()
		c.tooMany.Do(func() { c.log.Warn("too many connections: closing those that have no request", "limit", c.limit) })
	}
}

// move returns the connection that must make room, if any.
func (c *connections) move(m *meteredConn, state http.ConnState) *meteredConn {
	c.mu.Lock()
	defer c.mu.Unlock()
	if !m.open && state != http.StateNew {
		return nil
	}
	if c.forgetLocked(m); state == http.StateHijacked || state == http.StateClosed {
		return nil
	}
	if m.open, c.open = true, c.open+1; state != http.StateActive {
		m.quiet = c.quiet.PushBack(m)
	}
	if c.open <= c.limit {
		return nil
	}
	quietest := c.quiet.Front().Value.(*meteredConn) // the newcomer, if all others are busy
	c.forgetLocked(quietest)
	return quietest
}

// charge notes how much of its headers a connection has sent.
func (c *connections) charge(m *meteredConn, bytes int) {
	var heaviest []*meteredConn
	c.mu.Lock()
	if m.quiet != nil {
		c.chargeLocked(m, bytes)
	}
	for c.arrivingBytes > c.maxArrivingBytes {
		heaviest = append(heaviest, c.heaviestLocked())
		c.forgetLocked(heaviest[len(heaviest)-1])
	}
	c.mu.Unlock()
	for _, conn := range heaviest {
		_ = conn.Close()
		c.tooSlow.Do(func() {
			c.log.Warn("too many unfinished headers: closing the connections that have the most", "limit_bytes", c.maxArrivingBytes)
		})
	}
}

// heaviestLocked takes usual headers for equal, and among equals returns the one that began first.
func (c *connections) heaviestLocked() (heaviest *meteredConn) {
	const usual = 4 << 10
	for e := c.arriving.Front(); e != nil; e = e.Next() {
		if m := e.Value.(*meteredConn); heaviest == nil || m.charged > max(heaviest.charged, usual) {
			heaviest = m
		}
	}
	return heaviest
}

func (c *connections) chargeLocked(m *meteredConn, bytes int) {
	c.arrivingBytes, m.charged = c.arrivingBytes+bytes-m.charged, bytes
	if bytes > 0 && m.arriving == nil {
		m.arriving = c.arriving.PushBack(m)
	} else if bytes == 0 && m.arriving != nil {
		c.arriving.Remove(m.arriving)
		m.arriving = nil
	}
}

func (c *connections) forgetLocked(m *meteredConn) {
	if c.chargeLocked(m, 0); m.quiet != nil {
		c.quiet.Remove(m.quiet)
	}
	if m.open {
		c.open--
	}
	m.open, m.quiet = false, nil
}
