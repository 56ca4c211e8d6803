package hrpc

import (
	"slices"
	"strings"
	"testing"

	"github.com/rmproxy/rmproxy/internal/front/wire"
)

// loginWrapped returns peers that wrap in pieces of any size, but insist on their own maxbuf.
func (r *rig) loginWrapped(v vector) (client, server *peer) {
	r.t.Helper()
	r.options.Keys.Add([]byte(testIdentifier), []byte(testPassword))
	client, server = r.login(digestMD5, `maxbuf="100"`, strings.Replace(v.Response, "maxbuf=65536", "maxbuf=60", 1))
	atMost := func(maxbuf int, parse parser) parser {
		return func(frame []byte) (packet, error) {
			p, err := parse(frame)
			if m, _ := p.sasl(); len(m.token) > maxbuf {
				r.t.Errorf("a token of %d bytes is over the maxbuf of %d", len(m.token), maxbuf)
			}
			return p, err
		}
	}
	client.out = &wrapper{client.Conn, saslRequestHeader, v.seal(r.t, toServer), 2 * maxResponseFrame}
	server.out = &wrapper{server.Conn, saslResponseHeader, v.seal(r.t, toClient), 2 * maxResponseFrame}
	client.in = &unwrapper{from: client.Conn, parse: atMost(60, parseResponse), seal: v.seal(r.t, toClient), allowance: anyFrame()}
	server.in = &unwrapper{from: server.Conn, parse: atMost(100, parseRequest), seal: v.seal(r.t, toServer), allowance: anyFrame()}
	return client, server
}

func TestWrappedCallsAreRewritten(t *testing.T) {
	double := func(_ []byte, call Call, server Invoke) (Reply, error) {
		call.Body = slices.Repeat(call.Body, 2)
		reply, err := server(call)
		reply.Body = slices.Repeat(reply.Body, 2)
		return reply, err
	}
	long := strings.Repeat("0123456789", 50)
	for _, cipher := range ciphers {
		t.Run("cipher="+cipher, func(t *testing.T) {
			withRig(t, double, func(r *rig) {
				client, server := r.loginWrapped(vectorFor(r.t, cipher))
				opening, second := framed(callHeader(-3), wire.Message("context")), callFrame(2, "m", "b")
				client.say(slices.Concat(opening, callFrame(1, "m", long), second[:2]))
				server.hear(opening)
				server.hear(callFrame(1, "m", long+long))
				server.say(replyFrame(1, long))
				client.hear(replyFrame(1, long+long))

				client.say(second[2:9])
				client.say(second[9:])
				server.hear(callFrame(2, "m", "bb"))
				server.tell(client, failureFrame(2, statusError, "Failure"))
				r.wantReports()
				r.wantLog()
			})
		})
	}
}

func TestWrappedConnectionTakesOnlyWraps(t *testing.T) {
	for log, frame := range map[string][]byte{
		"call 1 where a SASL message is due":          callFrame(1, "m", ""),
		"SASL state 1 where a wrapped message is due": framed(saslRequestHeader, step(stateNegotiate)),
		"fails its integrity check":                   framed(saslRequestHeader, step(stateWrap).WithBytes(saslToken, make([]byte, 22))),
	} {
		t.Run(log, func(t *testing.T) {
			withRig(t, nil, func(r *rig) {
				client, server := r.loginWrapped(vectorFor(r.t, "3des"))
				client.out = client.Conn
				client.say(frame)
				server.wantClosed()
				r.wantLog(log)
			})
		})
	}
}
