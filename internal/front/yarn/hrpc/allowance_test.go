package hrpc

import (
	"encoding/binary"
	"io"
	"strings"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"
)

// filled returns a frame whose content has this size, which must be in the megabytes.
func filled(size int, frame func(body string) []byte) []byte {
	return frame(strings.Repeat("x", size+1-len(frame("")))) // the body's length takes three bytes more
}

func announce(size uint32) []byte { return binary.BigEndian.AppendUint32(nil, size) }

func (p *peer) skip(frame []byte) {
	p.t.Helper()
	if n, err := io.CopyN(io.Discard, p.in, int64(len(frame))); err != nil {
		p.t.Fatalf("read %d bytes of %d: %v", n, len(frame), err)
	}
}

func echoCall(body string) []byte  { return callFrame(1, "echo", body) }
func echoReply(body string) []byte { return replyFrame(1, body) }

func TestLargestFramesPassAndOneByteMoreEndsOnlyItsConnection(t *testing.T) {
	call, reply := filled(maxRequestFrame, echoCall), filled(maxResponseFrame, echoReply)
	if len(call) != 4+maxRequestFrame || len(reply) != 4+maxResponseFrame {
		t.Fatalf("the frames have %d and %d bytes", len(call), len(reply))
	}
	withRig(t, pass, func(r *rig) {
		client, server := r.loginPlain()
		client.say(call)
		server.skip(call)
		server.say(reply)
		client.skip(reply)

		otherClient, _ := r.loginPlain()
		otherClient.say(announce(maxRequestFrame + 1))
		otherClient.wantClosed()
		r.wantLog("from the client: frame of 16777217 bytes is over the limit")
		_, otherServer := r.loginPlain()
		otherServer.say(announce(maxResponseFrame + 1))
		otherServer.wantClosed()
		r.wantLog("from the server: frame of 50331649 bytes is over the limit")
		roundTrip(client, server)
	})
}

func TestLargeFramesTakeTurnsAndSmallOnesPass(t *testing.T) {
	large := strings.Repeat("x", smallWrap)
	for name, stall := range map[string]func(client, server *peer){
		"in a request":  func(client, _ *peer) { client.say(announce(maxRequestFrame)) },
		"in a response": func(_, server *peer) { server.say(announce(maxResponseFrame)) },
		"without reading": func(client, server *peer) {
			call := filled(maxRequestFrame, echoCall)
			client.say(call)
			server.skip(call)
			server.say(echoReply(""))
		},
	} {
		t.Run(name, func(t *testing.T) {
			withRig(t, pass, func(r *rig) {
				stall(r.loginPlain())
				synctest.Wait()
				var answered atomic.Bool
				client, server := r.loginPlain()
				go func() {
					client.tell(server, echoCall(large))
					server.tell(client, echoReply(large))
					answered.Store(true)
				}()
				time.Sleep(largeFrameTimeout - time.Second)
				if roundTrip(r.loginPlain()); answered.Load() {
					r.t.Error("a large frame passed while another had all the room")
				}
				time.Sleep(2 * time.Second)
				if r.wantLog("a large frame took over 1m0s"); !answered.Load() {
					r.t.Error("a large frame still waits")
				}
			})
		})
	}
}

func TestEveryFrameGivesItsRoomBack(t *testing.T) {
	twice := func(_ []byte, call Call, server Invoke) (Reply, error) {
		_, _ = server(call)
		return server(call)
	}
	large := strings.Repeat("0123456789", smallWrap/5)
	for name, login := range map[string]func(*rig) (client, server *peer){
		"plain":   (*rig).loginPlain,
		"wrapped": func(r *rig) (_, _ *peer) { return r.loginWrapped(vectorFor(r.t, "rc4")) },
	} {
		t.Run(name, func(t *testing.T) {
			withRig(t, twice, func(r *rig) {
				wantAllFree := func() {
					synctest.Wait()
					if !r.requests.TryAcquire(maxRequestFrame+envelope) || !r.responses.TryAcquire(maxResponseFrame+envelope) {
						r.t.Fatal("room is still taken")
					}
					r.requests.Release(maxRequestFrame + envelope)
					r.responses.Release(maxResponseFrame + envelope)
				}
				client, server := login(r)
				client.tell(server, framed(callHeader(-3), []byte(large)))
				call := echoCall(large)
				client.say(call[:len(call)-smallWrap-1]) // Wrapped, this makes two large WRAPs.
				client.say(call[len(call)-smallWrap-1:])
				for range 2 {
					server.hear(call)
					server.say(echoReply(large))
				}
				client.hear(echoReply(large))
				wantAllFree()

				client.tell(server, call)
				client.say(call)
				client.Close()
				wantAllFree()
			})
		})
	}
}
