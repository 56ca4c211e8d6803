package hrpc

import (
	"fmt"
	"io"
	"slices"

	"github.com/rmproxy/rmproxy/internal/front/wire"
)

// An unwrapper reads the byte stream that a series of WRAP frames carries.
// Their boundaries mean nothing: one may hold several frames, or part of one.
type unwrapper struct {
	from   io.Reader
	parse  parser
	seal   *seal
	unread []byte
}

func (u *unwrapper) Read(p []byte) (int, error) {
	for len(u.unread) == 0 {
		// Hadoop wraps a large frame whole, whatever maxbuf says.
		const envelope = 1 << 10
		wrap, err := readPacket(u.from, maxFrame+envelope, u.parse)
		if err != nil {
			return 0, err
		}
		m, err := wrap.sasl()
		if err != nil {
			return 0, err
		}
		if m.state != stateWrap {
			return 0, fmt.Errorf("SASL state %d where a wrapped message is due", m.state)
		}
		if u.unread, err = u.seal.unwrap(m.token); err != nil {
			return 0, err
		}
	}
	n := copy(p, u.unread)
	u.unread = u.unread[n:]
	return n, nil
}

// A wrapper writes a byte stream as WRAP frames whose tokens fit the reader's maxbuf.
type wrapper struct {
	to     io.Writer
	header wire.Message
	seal   *seal
	maxbuf int
}

func (w *wrapper) Write(p []byte) (int, error) {
	for data := range slices.Chunk(p, w.maxbuf-sealOverhead) {
		m := wire.Message{}.WithInt(saslState, stateWrap).WithBytes(saslToken, w.seal.wrap(data))
		_, _ = w.to.Write(withLength(join(w.header, m))) // ends in conn.Write, which never fails
	}
	return len(p), nil
}
