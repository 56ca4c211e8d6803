package hrpc

import (
	"bufio"
	"fmt"
	"io"
	"net"
	"sync"
)

// A conn is the relay's connection to the client, or to the server.
// Read and Write move its raw bytes; receive and send move frames, through any security layer.
type conn struct {
	peer     string // for errors
	parse    parser
	socket   net.Conn
	buf      *bufio.Reader
	watching sync.WaitGroup

	calls   allowance // for the frames that follow the handshake
	in      io.Reader
	sending sync.Mutex
	out     io.Writer
}

func newConn(peer string, parse parser, socket net.Conn) *conn {
	c := &conn{peer: peer, parse: parse, socket: socket, buf: bufio.NewReader(socket)}
	c.in, c.out = c, c
	return c
}

// Read reports every end as io.EOF: a peer that resets has left like any other.
func (c *conn) Read(p []byte) (int, error) {
	c.watching.Wait()
	n, err := c.buf.Read(p)
	if err != nil {
		return n, io.EOF
	}
	return n, nil
}

// Write never fails. It is for the reader to find that the peer has left, and only after its
// last words, which are often the reason.
func (c *conn) Write(p []byte) (int, error) {
	_, _ = c.socket.Write(p)
	return len(p), nil
}

// peek waits for bytes and returns those that have come, unread; none if the peer has left.
func (c *conn) peek() []byte {
	_, _ = c.buf.Peek(1)
	b, _ := c.buf.Peek(c.buf.Buffered())
	return b
}

// watch notices if the peer leaves before the next Read, while the other connection has the turn.
func (c *conn) watch(stop func(error)) {
	c.watching.Go(func() {
		if len(c.peek()) == 0 {
			stop(io.EOF)
		}
	})
}

func (c *conn) send(pieces ...[]byte) {
	c.sending.Lock()
	defer c.sending.Unlock()
	writeFrame(c.out, pieces...)
}

// blame names the peer as the source of err.
func (c *conn) blame(err error) error {
	return fmt.Errorf("from the %s: %w", c.peer, err)
}

func (c *conn) receive(a *allowance) (packet, error) {
	p, err := readPacket(c.in, a, c.parse)
	if err != nil {
		return p, c.blame(err)
	}
	return p, nil
}
