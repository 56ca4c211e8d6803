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
	from      io.Reader
	parse     parser
	seal      *seal
	allowance *allowance
	unread    []byte
}

func (u *unwrapper) Read(p []byte) (int, error) {
	for len(u.unread) == 0 {
		token, err := u.readToken()
		if err == nil {
			u.unread, err = u.seal.unwrap(token)
		}
		if err != nil {
			return 0, err
		}
	}
	return copy(p, u.take(min(len(p), len(u.unread)))), nil
}

func (u *unwrapper) take(n int) []byte {
	taken := u.unread[:n:n]
	if u.unread = u.unread[n:]; len(u.unread) == 0 {
		u.unread = nil // or it would keep the WRAP in memory
	}
	return taken
}

func (u *unwrapper) readToken() ([]byte, error) {
	// Hadoop wraps a large frame whole, whatever maxbuf says.
	size, err := readSize(u.from, u.allowance.limit+envelope)
	if err == nil && size > smallWrap {
		err = u.allowance.reserve(size)
	}
	if err != nil {
		return nil, err
	}
	frame, err := readContent(u.from, size)
	if err != nil {
		return nil, err
	}
	wrap, err := u.parse(frame)
	if err != nil {
		return nil, err
	}
	m, err := wrap.sasl()
	if err == nil && m.state != stateWrap {
		err = fmt.Errorf("SASL state %d where a wrapped message is due", m.state)
	}
	return m.token, err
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
		writeFrame(w.to, delimit(w.header, m)...)
	}
	return len(p), nil
}
