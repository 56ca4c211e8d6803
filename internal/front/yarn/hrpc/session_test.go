package hrpc

import (
	"io"
	"slices"
	"testing"
	"testing/synctest"

	"github.com/rmproxy/rmproxy/internal/front/wire"
)

func TestCallsPassUnchanged(t *testing.T) {
	seen := make(chan string, 3)
	h := func(identifier []byte, call Call, server Invoke) (Reply, error) {
		seen <- string(identifier) + " " + call.Protocol + "." + call.Method + " " + string(call.Body)
		return server(call)
	}
	withRig(t, h, func(r *rig) {
		client, server := r.loginPlain()
		client.tell(server, framed(callHeader(-3), wire.Message("context")))
		roundTrip(client, server)
		if got, want := <-seen, "identifier Protocol.echo question"; got != want {
			r.t.Errorf("the Handler saw %q, want %q", got, want)
		}

		client.tell(server, callFrame(8, "slow", ""))
		client.say(callFrame(9, "next", ""))
		client.tell(server, framed(callHeader(-4))) // A ping overtakes the call that waits.
		server.tell(client, failureFrame(8, statusError, "Failure"))
		server.hear(callFrame(9, "next", ""))
		server.tell(client, replyFrame(9, ""))

		client.tell(server, framed(callHeader(10).WithInt(requestKind, 1))) // not protobuf
		server.tell(client, framed(replyHeader(10, statusSuccess)))
		r.wantReports()
		r.wantLog()
	})
}

func TestHandlerMakesItsOwnCalls(t *testing.T) {
	h := func(_ []byte, call Call, server Invoke) (Reply, error) {
		first, _ := server(Call{call.Protocol, "other", []byte("mine")})
		second, err := server(call)
		return Reply{Body: append(first.Body, second.Exception...)}, err
	}
	withRig(t, h, func(r *rig) {
		client, server := r.loginPlain()
		client.say(callFrame(5, "echo", "theirs"))
		server.hear(callFrame(5, "other", "mine"))
		server.say(replyFrame(5, "then "))
		server.hear(callFrame(5, "echo", "theirs"))
		server.say(framed(replyHeader(5, statusError)))
		client.hear(replyFrame(5, "then java.io.IOException"))
	})
}

func TestHandlerAnswersAlone(t *testing.T) {
	h := func(_ []byte, call Call, _ Invoke) (Reply, error) {
		return Reply{Body: []byte("ok"), Exception: string(call.Body), Message: "why"}, nil
	}
	withRig(t, h, func(r *rig) {
		client, _ := r.loginPlain()
		client.say(callFrame(5, "m", ""))
		client.hear(framed(wire.Message("\x08\x05\x10\x00\x18\x09\x3a\x06client\x40\x04"), wire.Message("ok")))
		client.say(callFrame(6, "m", "No"))
		client.hear(framed(wire.Message("\x08\x06\x10\x01\x30\x01\x22\x02No\x2a\x03why\x18\x09\x3a\x06client\x40\x04")))
	})
}

func TestFatalReachesTheClient(t *testing.T) {
	swallow := func(_ []byte, call Call, server Invoke) (Reply, error) {
		_, _ = server(call)
		_, _ = server(call)
		return Reply{}, nil
	}
	for name, open := range map[string]func(*rig) (client, server *peer){
		"in the handshake": func(r *rig) (_, _ *peer) { return r.initiate(digestMD5, "", plainDigest) },
		"while idle":       (*rig).loginPlain,
		"in a call": func(r *rig) (client, server *peer) {
			client, server = r.loginPlain()
			client.tell(server, callFrame(1, "m", ""))
			return client, server
		},
	} {
		t.Run(name, func(t *testing.T) {
			withRig(t, swallow, func(r *rig) {
				client, server := open(r)
				server.tell(client, failureFrame(1, statusFatal, "InvalidToken"))
				client.wantClosed()
				server.wantClosed()
				r.wantLog("the server refused it with InvalidToken")
				r.wantReports()
			})
		})
	}
}

func TestOneCloseEndsBoth(t *testing.T) {
	for name, open := range map[string]func(*rig) (client, server *peer){
		"before a word":    (*rig).connect,
		"in the handshake": func(r *rig) (_, _ *peer) { return r.initiate(digestMD5, "", plainDigest) },
		"while idle":       (*rig).loginPlain,
		"while copying":    func(r *rig) (_, _ *peer) { return r.login("GSSAPI", "", "") },
		"in a call": func(r *rig) (client, server *peer) {
			client, server = r.loginPlain()
			client.tell(server, callFrame(1, "m", ""))
			client.say(callFrame(2, "m", ""))
			return client, server
		},
	} {
		t.Run(name, func(t *testing.T) {
			withRig(t, pass, func(r *rig) {
				client, server := open(r)
				client.Close()
				server.wantClosed()
				client, server = open(r)
				server.Close()
				client.wantClosed()
				r.wantLog()
			})
		})
	}
}

func TestLastReplyOutlivesTheServer(t *testing.T) {
	withRig(t, pass, func(r *rig) {
		client, server := r.loginPlain()
		client.tell(server, callFrame(1, "m", ""))
		server.say(replyFrame(1, "last"))
		server.Close()
		synctest.Wait()
		client.hear(replyFrame(1, "last"))
		client.wantClosed()
	})
}

func TestBadFrameEndsOnlyItsConnection(t *testing.T) {
	for _, tt := range []struct {
		log            string
		client, server []byte
	}{
		{log: "from the client: truncated frame", client: callFrame(2, "m", "")[:9]},
		{log: "from the client: truncated frame", client: []byte{0, 0}},
		{log: "from the client: frame of 4294967295 bytes is over the limit of 16777216", client: []byte("\xff\xff\xff\xff")},
		{log: "from the client: request header: garbled", client: framed(wire.Message("\xff"))},
		{log: "from the client: request header has no call id", client: framed(nil)},
		{log: "from the client: method header: garbled", client: framed(callHeader(2))},
		{log: "from the client: the body does not fill its frame", client: framed(callHeader(2), nil, nil, nil)},
		{log: "from the server: truncated frame", server: replyFrame(1, "")[:6]},
		{log: "from the server: response header lacks", server: framed(replyHeader(1, 3))},
		{log: "from the server: response to call 2, which is not in progress", server: replyFrame(2, "")},
		{log: "from the server: the body does not fill its frame", server: framed(replyHeader(1, statusSuccess))},
	} {
		t.Run(tt.log, func(t *testing.T) {
			withRig(t, pass, func(r *rig) {
				goodClient, goodServer := r.loginPlain()
				bad, other := r.loginPlain()
				if tt.server != nil {
					bad.tell(other, callFrame(1, "m", ""))
					bad, other = other, bad
				}
				bad.say(slices.Concat(tt.client, tt.server))
				synctest.Wait()
				bad.Close()
				other.wantClosed()
				r.wantLog(tt.log)
				roundTrip(goodClient, goodServer)
			})
		})
	}
}

func TestHandlerFaultEndsOnlyItsConnection(t *testing.T) {
	h := func(_ []byte, call Call, server Invoke) (Reply, error) {
		switch call.Method {
		case "panic":
			panic("boom")
		case "fail":
			return Reply{}, io.EOF
		}
		return server(call)
	}
	withRig(t, h, func(r *rig) {
		goodClient, goodServer := r.loginPlain()
		for method, log := range map[string]string{"panic": "panic=boom", "fail": `handling \"fail\": EOF`} {
			client, server := r.loginPlain()
			client.say(callFrame(1, method, ""))
			client.wantClosed()
			server.wantClosed()
			r.wantLog(log)
		}
		roundTrip(goodClient, goodServer)
	})
}
