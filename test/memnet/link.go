package memnet

import (
	"context"
	"net"
	"sync"
)

// A Link is a listener whose connections can all be cut at once. It passes for one on TCP.
type Link struct {
	*Server

	mu    sync.Mutex
	conns []net.Conn
}

// NewLink returns a link that its caller must serve.
func NewLink() *Link { return &Link{Server: Listen()} }

// Addr implements net.Listener.
func (l *Link) Addr() net.Addr { return &net.TCPAddr{IP: net.IPv4(127, 0, 0, 1), Port: 7470} }

// Dial connects to the listener, whatever the address.
func (l *Link) Dial(ctx context.Context, network, address string) (net.Conn, error) {
	conn, err := l.Server.Dial(ctx, network, address)
	if err != nil {
		return nil, err
	}
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.conns = append(l.conns, conn); l.Down.Load() {
		_ = conn.Close()
	}
	return conn, nil
}

// Cut closes all connections, and refuses new ones.
func (l *Link) Cut() {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.Down.Store(true)
	for _, conn := range l.conns {
		_ = conn.Close()
	}
}
