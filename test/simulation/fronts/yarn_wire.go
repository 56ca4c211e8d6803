package fronts

import (
	"encoding/base64"
	"encoding/binary"
	"io"
	"net"
	"slices"

	"google.golang.org/protobuf/encoding/protowire"

	"github.com/rmproxy/rmproxy/internal/front/wire"
	"github.com/rmproxy/rmproxy/internal/front/yarn/hrpc"
)

// Hadoop's messages are built by number, each with the names of its fields beside it.

const (
	register, allocate = "registerApplicationMaster", "allocate"
	notRegistered      = "org.apache.hadoop.yarn.exceptions.ApplicationMasterNotRegisteredException"
	invalidCall        = "org.apache.hadoop.yarn.exceptions.InvalidApplicationMasterRequestException"
	preamble           = "hrpc\x09\x00\xdf"
	saslCall           = -33
	fatal              = 2

	// Of an allocate request, and of its reply. The proxy knows nothing of serialField, which numbers the replies.
	asks, releases, blacklist, requestID                    = 1, 2, 3, 4
	replyID, grants, endings, nodeCount, nodeTokens, serial = 2, 3, 4, 7, 9, 99
)

func number(n wire.Number, v int64) wire.Message { return wire.Message{}.WithInt(n, v) }
func text(n wire.Number, v string) wire.Message  { return wire.Message{}.Append(n, []byte(v)) }

func nested(n wire.Number, fields ...wire.Message) wire.Message {
	return wire.Message{}.Append(n, slices.Concat(fields...))
}

func attemptID(n wire.Number) wire.Message {
	return nested(n, nested(1, number(1, 7), number(2, 1700000000000)), number(2, 1)) // application, attempt
}

func containerID(n wire.Number, id int64) wire.Message { return nested(n, attemptID(2), number(3, id)) }
func readContainerID(m wire.Message) int64             { return m.Int(3, 0) }
func nodeID(n wire.Number, host string) wire.Message {
	return nested(n, text(1, host), number(2, 8041))
}

// A kind's size is its memory.
func size(n wire.Number, kind int) wire.Message { return nested(n, number(1, int64(512*(kind+1)))) }
func readKind(size wire.Message) int            { return int(size.Int(1, 0)/512 - 1) }

// A write that fails shows in the next read.
func writeFrame(conn net.Conn, messages ...wire.Message) {
	frame := make([]byte, 4, 512)
	for _, m := range messages {
		frame = protowire.AppendBytes(frame, m)
	}
	binary.BigEndian.PutUint32(frame, uint32(len(frame)-4))
	_, _ = conn.Write(frame)
}

// readFrame pads a frame to three messages, and returns nil if the connection is broken.
func readFrame(conn net.Conn) []wire.Message {
	var length uint32
	if binary.Read(conn, binary.BigEndian, &length) != nil {
		return nil
	}
	frame, messages := make([]byte, length), make([]wire.Message, 3)
	_, err := io.ReadFull(conn, frame)
	for i := 0; len(frame) > 0 && err == nil; i++ {
		messages[i], frame, err = wire.Cut(frame)
	}
	if err != nil {
		return nil
	}
	return messages
}

func callHeader(id int64) wire.Message {
	return number(1, 2).WithInt(3, int64(protowire.EncodeZigZag(id))) // protobuf, call id
}

// An rpcClient is one connection of a master's.
type rpcClient struct {
	net.Conn
	frames chan []wire.Message // as a socket's buffer would hold them
}

// logIn skips to the last step of SASL, which is all that the proxy reads of a plain connection.
func logIn(conn net.Conn) *rpcClient {
	c := &rpcClient{conn, make(chan []wire.Message, 2)}
	go func() {
		defer close(c.frames)
		for frame := readFrame(conn); frame != nil; frame = readFrame(conn) {
			c.frames <- frame
		}
	}()
	_, _ = io.WriteString(conn, preamble)
	digest := `username="` + base64.StdEncoding.EncodeToString(attemptID(1)) + `"`
	writeFrame(conn, callHeader(saslCall), slices.Concat(number(2, 2), text(3, digest), nested(4, text(1, "TOKEN"), text(2, "DIGEST-MD5"))))
	<-c.frames
	return c
}

// call says whether a reply came, and whether the connection is still of use.
func (c *rpcClient) call(method string, request wire.Message) (reply hrpc.Reply, answered, open bool) {
	writeFrame(c, callHeader(0), append(text(1, method), text(2, "org.apache.hadoop.yarn.api.ApplicationMasterProtocolPB")...), request)
	frame, ok := <-c.frames
	if !ok {
		return reply, false, false
	}
	return hrpc.Reply{Body: frame[1], Exception: frame[0].Text(4), Message: frame[0].Text(5)}, true, frame[0].Int(2, 0) != fatal
}

// serveRPC answers calls until handle breaks the connection.
func serveRPC(conn net.Conn, handle func(method string, request wire.Message) (_ hrpc.Reply, ok bool)) {
	defer conn.Close()
	if _, err := io.ReadFull(conn, make([]byte, len(preamble))); err != nil || readFrame(conn) == nil {
		return
	}
	writeFrame(conn, number(1, 1<<32+saslCall).WithInt(2, 0), number(2, 0)) // SUCCESS
	for frame := readFrame(conn); frame != nil; frame = readFrame(conn) {
		switch reply, ok := handle(frame[1].Text(1), frame[2]); {
		case !ok:
			return
		case reply.Exception != "":
			writeFrame(conn, slices.Concat(number(1, 0), number(2, 1), text(4, reply.Exception), text(5, reply.Message)))
		default:
			writeFrame(conn, number(1, 0).WithInt(2, 0), reply.Body)
		}
	}
}
