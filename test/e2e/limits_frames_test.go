package e2e

import (
	"bufio"
	"fmt"
	"net"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"google.golang.org/protobuf/encoding/protowire"

	"github.com/rmproxy/rmproxy/internal/front/wire"
	"github.com/rmproxy/rmproxy/test/await"
	"github.com/rmproxy/rmproxy/test/loopback"
	"github.com/rmproxy/rmproxy/test/rmproxy"
	"github.com/rmproxy/rmproxy/test/suite"
)

const (
	requestLimit, responseLimit = 16 * mib, 48 * mib
	// The scripted ResourceManager answers with a frame of the size in this field of the request.
	wantedSize, paddingField = 900, 901
)

// frameOfSize fills the last message with copies of item.
func frameOfSize(size int, item wire.Message, messages ...wire.Message) []byte {
	last := &messages[len(messages)-1]
	if size > 0 {
		*last = slices.Concat(*last, slices.Repeat(item, max(size-2*kib, 0)/len(item)))
		room := size - (len(rpcFrame(messages[:len(messages)-1]...)) - 4) - protowire.SizeBytes(len(*last))
		*last = last.Append(paddingField, filler[:room-4]) // less its tag and length
	}
	return rpcFrame(messages...)
}

func serveScriptedScheduler(conn net.Conn) {
	defer conn.Close()
	p := &rpcPeer{Conn: conn, in: bufio.NewReader(conn), saslHeader: saslToClient}
	// The request id is one of the proxy's own, so that it must copy the reply to change it.
	granted := wire.Message{}.Append(3, wire.Message{}.WithInt(8, 0x726d70<<40))
	failed := wire.Message{}.Append(4, wire.Message{}.Append(3, filler[:1000]).WithInt(4, 1))
	for err := p.acceptLogin(); err == nil; {
		var call []wire.Message
		if call, err = p.receive(); err == nil {
			err = p.send(frameOfSize(int(call[2].Int(wantedSize, 0)), failed, wire.Message{}.WithInt(1, 0).WithInt(2, 0), granted))
		}
	}
}

type framesRig struct {
	proxy   *rmproxy.Supervised
	address string
	private bool
}

func masterIdentifier(application int) []byte {
	return wire.Message{}.Append(1, wire.Message{}.Append(1, wire.Message{}.WithInt(1, int64(application))).WithInt(2, 1))
}

func newFramesRig(t *testing.T, private bool) *framesRig {
	t.Helper()
	listener, err := net.Listen("tcp", loopback.Address())
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { listener.Close() })
	go func() {
		for conn, err := listener.Accept(); err == nil; conn, err = listener.Accept() {
			go serveScriptedScheduler(conn)
		}
	}()
	var tokens wire.Message
	for application := range 64 {
		token := wire.Message{}.Append(1, masterIdentifier(application)).Append(2, []byte(scriptedPassword)).Append(3, []byte("YARN_AM_RM_TOKEN"))
		tokens = tokens.Append(1, wire.Message{}.Append(2, token))
	}
	tokenFile := filepath.Join(t.TempDir(), "tokens")
	suite.WriteFile(t, tokenFile, string(protowire.AppendBytes([]byte("HDTS\x01"), tokens)))

	r := &framesRig{address: loopback.Address(), private: private}
	r.proxy = rmproxy.Supervise(t, rmproxy.PlainBinary(t),
		fmt.Sprintf("[yarn]\ntoken_file = %q\nscheduler = [{ listen = %q, upstream = %q }]", tokenFile, r.address, listener.Addr()))
	startAsSidecar(t, r.proxy, "")
	bystander := r.register(t, 0)
	keepServed(t, func() error { return bystander.beat(0, 0) })
	return r
}

type scriptedMaster struct {
	*rpcPeer
	beats int64
}

func (r *framesRig) register(t *testing.T, application int) *scriptedMaster {
	t.Helper()
	conn := dialAndSay(t, r.address, "")
	_ = conn.SetDeadline(time.Now().Add(5 * time.Minute))
	m := &scriptedMaster{rpcPeer: &rpcPeer{Conn: conn, in: bufio.NewReader(conn), saslHeader: saslToServer}}
	err := m.logIn(masterIdentifier(application), r.private)
	if err == nil {
		_, err = m.call("registerApplicationMaster", 0, nil)
	}
	if err != nil {
		t.Fatal(err)
	}
	return m
}

func (m *scriptedMaster) call(method string, size int, body wire.Message) (wire.Message, error) {
	target := wire.Message{}.Append(1, []byte(method)).Append(2, []byte("org.apache.hadoop.yarn.api.ApplicationMasterProtocolPB"))
	askForHost := wire.Message{}.Append(1, wire.Message{}.Append(2, filler[:120]).WithInt(4, 1))
	_ = m.send(frameOfSize(size, askForHost, wire.Message{}.WithInt(1, 2).WithInt(3, 0), target, body)) // The answer tells.
	reply, err := m.receive()
	if err != nil {
		return nil, err
	}
	return reply[len(reply)-1], nil
}

// beat sends a heartbeat and has it answered, in frames of these sizes. With 0 they are small.
func (m *scriptedMaster) beat(request, response int) error {
	m.beats++
	reply, err := m.call("allocate", request, wire.Message{}.WithInt(4, m.beats).WithInt(wantedSize, int64(response)))
	if id := reply.Message(3).Int(8, -1); err == nil && (id != 0 || len(reply) < response-kib) {
		err = fmt.Errorf("a reply of %d bytes with the request id %d, want all of it and the master's id", len(reply), id)
	}
	return err
}

func TestLimitsOfFrames(t *testing.T) {
	for protection, private := range map[string]bool{"authentication": false, "privacy": true} {
		t.Run(protection+"/past the limit", func(t *testing.T) {
			if private {
				long(t) // The scripted peers seal it all before the proxy can refuse it.
			}
			r := newFramesRig(t, private)
			for limit, sizes := range map[int][2]int{requestLimit: {requestLimit + 1, 0}, responseLimit: {0, responseLimit + 1}} {
				if err := r.register(t, 1).beat(sizes[0], sizes[1]); err == nil {
					t.Errorf("frames of %v bytes passed", sizes)
				}
				await.For(t, "the log to name the limit", soon, func() bool {
					return strings.Contains(r.proxy.Log(), fmt.Sprintf("frame of %d bytes is over the limit of %d", limit+1, limit))
				})
			}
		})

		for name, tt := range map[string]struct{ masters, beats, request, response int }{
			"one at the limit":  {1, 3, requestLimit, responseLimit},
			"many at the limit": {8, 1, requestLimit, responseLimit},
			"more of less":      {60, 1, mib, 5 * mib},
		} {
			t.Run(protection+"/"+name, func(t *testing.T) {
				long(t)
				r := newFramesRig(t, private)
				var masters []*scriptedMaster
				for n := range tt.masters {
					masters = append(masters, r.register(t, 1+n))
				}
				atOnce(tt.masters, tt.masters, func(n int) {
					for range tt.beats {
						if err := masters[n].beat(tt.request, tt.response); err != nil {
							t.Error(err)
						}
					}
				})
			})
		}
	}
}
