package hrpc

import (
	"cmp"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"math"
	"slices"

	"google.golang.org/protobuf/encoding/protowire"

	"github.com/rmproxy/rmproxy/internal/front/wire"
)

const (
	rpcVersion   = 9
	kindProtobuf = 2
	saslCallID   = -33
	noCallID     = -2

	statusSuccess, statusError, statusFatal = 0, 1, 2
	detailApplication                       = 1
)

// Field numbers.
const (
	// RpcRequestHeaderProto
	requestKind, requestOp, requestCallID, requestClientID, requestRetries = 1, 2, 3, 4, 5
	// RequestHeaderProto
	targetMethod, targetProtocol = 1, 2
	// RpcResponseHeaderProto
	responseCallID, responseStatus, responseVersion, responseException = 1, 2, 3, 4
	responseMessage, responseDetail, responseClientID, responseRetries = 5, 6, 7, 8
)

var errTruncated = errors.New("truncated frame")

// readFrame returns the content of the next frame, or io.EOF if r ends between frames.
func readFrame(r io.Reader, a *allowance) ([]byte, error) {
	size, err := readSize(r, a.limit)
	if err == nil && size > smallFrame {
		err = a.reserve(size)
	}
	if err != nil {
		return nil, err
	}
	if u, ok := r.(*unwrapper); ok && size <= len(u.unread) {
		return u.take(size), nil // a large frame is not held twice
	}
	return readContent(r, size)
}

func readSize(r io.Reader, limit int) (int, error) {
	var prefix [4]byte
	if _, err := io.ReadFull(r, prefix[:]); errors.Is(err, io.ErrUnexpectedEOF) {
		return 0, errTruncated
	} else if err != nil {
		return 0, err
	}
	size := int64(binary.BigEndian.Uint32(prefix[:]))
	if size > int64(limit) {
		return 0, fmt.Errorf("frame of %d bytes is over the limit of %d", size, limit)
	}
	return int(size), nil
}

func readContent(r io.Reader, size int) ([]byte, error) {
	content := make([]byte, size)
	_, err := io.ReadFull(r, content)
	if errors.Is(err, io.EOF) || errors.Is(err, io.ErrUnexpectedEOF) {
		err = errTruncated
	}
	return content, err
}

// writeFrame writes a frame with these pieces as its content. A small one takes one write, and a large piece is not copied.
func writeFrame(w io.Writer, pieces ...[]byte) {
	size := 0
	for _, piece := range pieces {
		size += len(piece)
	}
	buffer := binary.BigEndian.AppendUint32(make([]byte, 0, 4+min(size, smallWrap)), uint32(size))
	for _, piece := range pieces {
		if len(piece) > cap(buffer)-len(buffer) {
			_, _ = w.Write(buffer) // A write that fails shows in the next read.
			buffer = slices.Clip(piece)
		} else {
			buffer = append(buffer, piece...)
		}
	}
	_, _ = w.Write(buffer)
}

// delimit returns the pieces of a frame that holds these messages.
func delimit(messages ...wire.Message) [][]byte {
	pieces := make([][]byte, 0, 2*len(messages))
	for _, m := range messages {
		pieces = append(pieces, protowire.AppendVarint(nil, uint64(len(m))), m)
	}
	return pieces
}

// A packet is a frame whose header has been read: a client's request or a server's response.
type packet struct {
	frame  []byte
	id     int32  // negative for the connection's own business
	status uint64 // statusSuccess in a request
	header wire.Message
	rest   []byte // what follows the header
	// reserved is its part of the room for large frames.
	reserved int64
}

// A parser is parseRequest or parseResponse.
type parser func(frame []byte) (packet, error)

func readPacket(r io.Reader, a *allowance, parse parser) (packet, error) {
	frame, err := readFrame(r, a)
	reserved := a.arrived()
	if err != nil {
		return packet{}, err
	}
	p, err := parse(frame)
	p.reserved = reserved
	return p, err
}

func parseRequest(frame []byte) (packet, error) {
	header, rest, err := wire.Cut(frame)
	if err != nil {
		return packet{}, fmt.Errorf("request header: %w", err)
	}
	id, ok := header.Uint(requestCallID)
	if !ok {
		return packet{}, errors.New("request header has no call id")
	}
	return packet{frame, int32(protowire.DecodeZigZag(id & math.MaxUint32)), statusSuccess, header, rest, 0}, nil
}

// call decodes a protobuf request. target is the header that names its method.
func (p packet) call() (call Call, target wire.Message, err error) {
	target, rest, err := wire.Cut(p.rest)
	if err != nil {
		return Call{}, nil, fmt.Errorf("method header: %w", err)
	}
	body, err := lastBody(rest)
	return Call{target.Text(targetProtocol), target.Text(targetMethod), body}, target, err
}

// retarget returns target with the protocol and method of call.
func retarget(target wire.Message, call Call) wire.Message {
	if target.Text(targetMethod) != call.Method {
		target = target.WithBytes(targetMethod, []byte(call.Method))
	}
	if target.Text(targetProtocol) != call.Protocol {
		target = target.WithBytes(targetProtocol, []byte(call.Protocol))
	}
	return target
}

// responseHeader returns the header that a server would put on that reply to p.
func (p packet) responseHeader(reply Reply) wire.Message {
	h := wire.Message{}.WithInt(responseCallID, int64(p.id)).WithInt(responseStatus, statusSuccess)
	if reply.Exception != "" {
		h = h.WithInt(responseStatus, statusError).WithInt(responseDetail, detailApplication).
			WithBytes(responseException, []byte(reply.Exception)).WithBytes(responseMessage, []byte(reply.Message))
	}
	h = h.WithInt(responseVersion, rpcVersion)
	if id := p.header.Bytes(requestClientID); id != nil {
		h = h.WithBytes(responseClientID, id)
	}
	if retries, ok := p.header.Uint(requestRetries); ok {
		h = h.WithInt(responseRetries, int64(retries))
	}
	return h
}

func parseResponse(frame []byte) (packet, error) {
	header, rest, err := wire.Cut(frame)
	if err != nil {
		return packet{}, fmt.Errorf("response header: %w", err)
	}
	id, hasID := header.Uint(responseCallID)
	status, hasStatus := header.Uint(responseStatus)
	if !hasID || !hasStatus || status > statusFatal {
		return packet{}, errors.New("response header lacks a call id or a known status")
	}
	return packet{frame, int32(id), status, header, rest, 0}, nil
}

func (p packet) reply() (Reply, error) {
	if p.status == statusSuccess {
		body, err := lastBody(p.rest)
		return Reply{Body: body}, err
	}
	// The class is optional, but a Reply without one would be a success.
	class := cmp.Or(p.header.Text(responseException), "java.io.IOException")
	return Reply{Exception: class, Message: p.header.Text(responseMessage)}, nil
}

// refusal words a fatal response. It leaves the message out, which may quote a token.
func (p packet) refusal() error {
	return fmt.Errorf("the server refused it with %.200s", p.header.Bytes(responseException))
}

// lastBody returns the length-prefixed body that ends a frame.
func lastBody(b []byte) ([]byte, error) {
	body, n := protowire.ConsumeBytes(b)
	if n != len(b) {
		return nil, errors.New("the body does not fill its frame")
	}
	return body[:len(body):len(body)], nil
}

// startsFatal reports whether b, which may end anywhere, begins with a fatal response.
func startsFatal(b []byte) bool {
	b = b[min(4, len(b)):]
	size, n := protowire.ConsumeVarint(b)
	if n < 0 {
		return false
	}
	status, _ := wire.Message(b[n:][:min(size, uint64(len(b)-n))]).Uint(responseStatus)
	return status == statusFatal
}
