// Package hrpc relays Hadoop RPC, version 9, and lets a Handler answer each call.
//
// The client and the server authenticate each other through the relay, which has no rights of
// its own. It overhears whose token was accepted, and needs that token's password only where
// the calls are signed or encrypted. What it cannot read, it copies.
package hrpc

import (
	"context"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"net"
	"runtime/debug"
	"sync"
	"sync/atomic"
	"time"

	"golang.org/x/sync/errgroup"
	"golang.org/x/sync/semaphore"
	"golang.org/x/time/rate"
)

const (
	maxConnections = 256
	dialTimeout    = 10 * time.Second
	// closeGrace is how long Close lets calls in progress go on.
	closeGrace = 2 * time.Second
	// linger is how long a client gets to read to the end of a closed connection.
	linger = 500 * time.Millisecond

	// Faults are logged faultBurst at once, and then one in each faultInterval.
	faultBurst    = 10
	faultInterval = 10 * time.Second
	// A standby server does not listen, so an unreachable one is seldom news.
	unreachableInterval = 10 * time.Minute
)

// A Call is one request, without the headers that tie it to a connection.
type Call struct {
	Protocol, Method string
	Body             []byte
}

// A Reply is a response, or the exception that failed one call.
type Reply struct {
	Body []byte
	// Exception is a Java class name, and "" on success.
	Exception, Message string
}

// Invoke makes a call to the server, as the client. An error means that the connection
// is broken, and that the server may or may not have carried the call out.
// It is for one goroutine at a time, and only until its Handler returns.
type Invoke func(Call) (Reply, error)

// A Handler answers one call of a client, through any number of calls to the server.
// identifier is that of the token which the server has accepted. The calls of one
// connection are handled one at a time, and an error closes it.
type Handler func(identifier []byte, call Call, server Invoke) (Reply, error)

// Options are what a relay needs.
type Options struct {
	// Upstream is the server's host:port.
	Upstream string
	// Dial reaches it. With nil that is over the network.
	Dial func(ctx context.Context, network, address string) (net.Conn, error)
	// Keys has the passwords for signed and encrypted connections.
	Keys    *Keyring
	Handler Handler
	// Unreadable is told of each connection that the server has accepted but that can only
	// be copied. identifier may be nil. reason says what to do, and is safe to log.
	Unreadable func(identifier []byte, reason string)
	// Farewell may give the exception with which the client's next call fails when the relay closes.
	// Hadoop's client meets a plain close with its retry policy, which can be a long sleep. Farewell
	// is asked only if the connection's last call succeeded. It may be nil.
	Farewell func(identifier []byte) (_ Reply, ok bool)
	Log      *slog.Logger
}

// A Relay passes the connections of clients on to one server.
type Relay struct {
	options Options

	// draining ends when Close begins, and alive when its grace is over.
	draining, alive context.Context
	drain, kill     context.CancelFunc
	serving         sync.RWMutex // shared by each Serve, so that none adds a connection while Close waits
	connections     errgroup.Group
	// Room for large frames. A call has its request's before it waits for its response's.
	requests, responses *semaphore.Weighted

	faults      *rate.Limiter
	unlogged    atomic.Int64
	unreachable rate.Sometimes
}

// New returns a relay. It opens no connection.
func New(options Options) *Relay {
	options.Log = options.Log.With("upstream", options.Upstream)
	if options.Dial == nil {
		options.Dial = (&net.Dialer{Timeout: dialTimeout}).DialContext
	}
	r := &Relay{options: options}
	r.draining, r.drain = context.WithCancel(context.Background())
	r.alive, r.kill = context.WithCancel(context.Background())
	r.connections.SetLimit(maxConnections)
	r.requests, r.responses = newRoom(maxRequestFrame), newRoom(maxResponseFrame)
	r.faults = rate.NewLimiter(rate.Every(faultInterval), faultBurst)
	r.unreachable.Interval = unreachableInterval
	return r
}

// Serve relays the connections of l, which it closes. It returns nil after Close.
func (r *Relay) Serve(l net.Listener) error {
	r.serving.RLock()
	defer r.serving.RUnlock()
	closeListener := sync.OnceFunc(func() { l.Close() })
	defer closeListener()
	defer context.AfterFunc(r.draining, closeListener)()

	for r.draining.Err() == nil {
		conn, err := l.Accept()
		switch {
		case err == nil:
			if !r.connections.TryGo(func() error { r.relay(conn); return nil }) {
				r.dropped(conn, fmt.Errorf("%d connections are open already", maxConnections))
				conn.Close()
			}
		case r.draining.Err() != nil:
		case errors.Is(err, net.ErrClosed):
			return err
		default: // A lack of file descriptors, say, which passes.
			r.fault("cannot accept an RPC connection", slog.Any("error", err))
			time.Sleep(100 * time.Millisecond)
		}
	}
	return nil
}

// Close closes the listener, gives calls in progress a moment to finish, closes every
// connection, and waits for the Handler to return.
func (r *Relay) Close() {
	r.drain()
	defer r.kill()
	defer time.AfterFunc(closeGrace, r.kill).Stop()
	r.serving.Lock()
	defer r.serving.Unlock()
	_ = r.connections.Wait() // each logs its own faults
}

// relay serves one client, and closes both its connections as soon as either is done.
func (r *Relay) relay(client net.Conn) {
	server, err := r.options.Dial(r.draining, "tcp", r.options.Upstream)
	if err != nil {
		if r.draining.Err() == nil {
			r.unreachable.Do(func() {
				r.options.Log.Info("cannot reach the RPC server, which is normal if it is a standby", "error", err)
			})
		}
		hangUp(client)
		return
	}
	s := &session{relay: r, client: newConn("client", parseRequest, client), server: newConn("server", parseResponse, server)}
	s.ctx, s.stop = context.WithCancelCause(r.alive)
	s.client.calls = allowance{limit: maxRequestFrame, room: r.requests, ctx: s.ctx, stop: s.stop}
	s.server.calls = allowance{limit: maxResponseFrame, room: r.responses, ctx: s.ctx, stop: s.stop}
	var closing sync.WaitGroup
	closing.Go(func() {
		<-s.ctx.Done()
		server.Close()
		if err := context.Cause(s.ctx); !errors.Is(err, io.EOF) && !errors.Is(err, context.Canceled) {
			r.dropped(client, err)
		}
		hangUp(client)
	})
	defer func() {
		if p := recover(); p != nil {
			r.fault("closed an RPC connection after a panic", slog.Any("panic", p), slog.String("stack", string(debug.Stack())))
		}
		s.stop(io.EOF)
		closing.Wait()
		s.readers.Wait()
		s.client.watching.Wait()
		s.server.watching.Wait()
		s.client.calls.close()
		s.server.calls.close()
	}()
	s.stop(s.run())
}

// hangUp closes conn so that the client reads an orderly end. A close with bytes unread is a
// reset instead, which can overtake the last response and which not every client retries.
func hangUp(conn net.Conn) {
	defer conn.Close()
	if c, ok := conn.(interface{ CloseWrite() error }); ok && c.CloseWrite() == nil && conn.SetDeadline(time.Now().Add(linger)) == nil {
		_, _ = io.Copy(io.Discard, conn)
	}
}

func (r *Relay) dropped(client net.Conn, err error) {
	r.fault("closed an RPC connection", slog.String("client", client.RemoteAddr().String()), slog.Any("error", err))
}

// fault logs a warning unless there have been too many; the next one then says how many.
func (r *Relay) fault(msg string, attrs ...slog.Attr) {
	if !r.faults.Allow() {
		r.unlogged.Add(1)
		return
	}
	if n := r.unlogged.Swap(0); n > 0 {
		attrs = append(attrs, slog.Int64("unlogged", n))
	}
	r.options.Log.LogAttrs(context.Background(), slog.LevelWarn, msg, attrs...)
}
