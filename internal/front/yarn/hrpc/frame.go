package hrpc

import (
	"cmp"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"math"

	"google.golang.org/protobuf/encoding/protowire"

	"github.com/rmproxy/rmproxy/internal/front/wire"
)

const (
	// maxHandshakeFrame is all that a stranger can make the relay hold.
	maxHandshakeFrame = 64 << 10
	// maxFrame is Hadoop's own default limit, so the relay refuses nothing that would have worked.
	maxFrame = 128 << 20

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
func readFrame(r io.Reader, limit int) ([]byte, error) {
	var prefix [4]byte
	if _, err := io.ReadFull(r, prefix[:]); errors.Is(err, io.ErrUnexpectedEOF) {
		return nil, errTruncated
	} else if err != nil {
		return nil, err
	}
	size := int64(binary.BigEndian.Uint32(prefix[:]))
	if size > int64(limit) {
		return nil, fmt.Errorf("frame of %d bytes is over the limit of %d", size, limit)
	}
	// The size is only a claim: memory follows the bytes that arrive.
	frame, err := io.ReadAll(io.LimitReader(r, size))
	if err == nil && int64(len(frame)) < size {
		return nil, errTruncated
	}
	return frame, err
}

// withLength returns a frame as it is on the wire.
func withLength(content []byte) []byte {
	return append(binary.BigEndian.AppendUint32(nil, uint32(len(content))), content...)
}

// join returns the content of a frame that holds these messages.
func join(messages ...wire.Message) (content []byte) {
	for _, m := range messages {
		content = protowire.AppendBytes(content, m)
	}
	return content
}

// A packet is a frame whose header has been read: a client's request or a server's response.
type packet struct {
	frame  []byte
	id     int32  // negative for the connection's own business
	status uint64 // statusSuccess in a request
	header wire.Message
	rest   []byte // what follows the header
}

// A parser is parseRequest or parseResponse.
type parser func(frame []byte) (packet, error)

func readPacket(r io.Reader, limit int, parse parser) (packet, error) {
	frame, err := readFrame(r, limit)
	if err != nil {
		return packet{}, err
	}
	return parse(frame)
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
	return packet{frame, int32(protowire.DecodeZigZag(id & math.MaxUint32)), statusSuccess, header, rest}, nil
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
	return packet{frame, int32(id), status, header, rest}, nil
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
