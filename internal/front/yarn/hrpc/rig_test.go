package hrpc

import (
	"bytes"
	"context"
	"encoding/base64"
	"encoding/binary"
	"errors"
	"io"
	"log/slog"
	"net"
	"slices"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"google.golang.org/protobuf/encoding/protowire"

	"github.com/rmproxy/rmproxy/internal/front/wire"
)

// The token with which the JDK made the vectors.
const testIdentifier, testPassword = "identifier", "password"

const (
	saslPreamble = "hrpc\x09\x00\xdf"
	plainDigest  = `username="aWRlbnRpZmllcg==",realm="default",qop=auth`
	unknownField = 99
)

// A rig is a Relay between pipes, whose far ends a test plays. It lives in a synctest bubble.
type rig struct {
	*Relay
	t        *testing.T
	accepted chan net.Conn
	dialed   chan net.Conn
	closed   chan struct{}

	mu      sync.Mutex
	logged  bytes.Buffer
	reports []report
}

type report struct{ identifier, reason string }

func pass(_ []byte, call Call, server Invoke) (Reply, error) { return server(call) }

func withRig(t *testing.T, h Handler, test func(*rig)) {
	t.Helper()
	synctest.Test(t, func(t *testing.T) {
		r := &rig{t: t, accepted: make(chan net.Conn), dialed: make(chan net.Conn, 1), closed: make(chan struct{})}
		r.Relay = New(Options{
			Upstream: "server:1", Keys: &Keyring{}, Handler: h, Log: slog.New(slog.NewTextHandler(r, nil)),
			Unreadable: func(identifier []byte, reason string) {
				r.mu.Lock()
				defer r.mu.Unlock()
				r.reports = append(r.reports, report{string(identifier), reason})
			},
		})
		r.options.Dial = func(context.Context, string, string) (net.Conn, error) {
			near, far := net.Pipe()
			r.dialed <- far
			return near, nil
		}
		served := make(chan error)
		go func() { served <- r.Serve(pipeListener{r}) }()
		defer func() {
			r.Close()
			if err := <-served; err != nil {
				t.Errorf("Serve returned %v after Close", err)
			}
			for _, secret := range []string{testIdentifier, base64.StdEncoding.EncodeToString([]byte(testIdentifier)), testPassword} {
				if strings.Contains(r.logged.String(), secret) {
					t.Errorf("the log gives %q away:\n%s", secret, &r.logged)
				}
			}
		}()
		test(r)
	})
}

type pipeListener struct{ *rig }

func (l pipeListener) Addr() net.Addr { return nil }
func (l pipeListener) Close() error   { close(l.closed); return nil }
func (l pipeListener) Accept() (net.Conn, error) {
	select {
	case conn := <-l.accepted:
		return conn, nil
	case <-l.closed:
		return nil, net.ErrClosed
	}
}

func (r *rig) Write(line []byte) (int, error) {
	r.mu.Lock()
	defer r.mu.Unlock()
	return r.logged.Write(line)
}

// wantLog checks that the log has one line for each text, and empties it.
func (r *rig) wantLog(texts ...string) {
	r.t.Helper()
	synctest.Wait()
	r.mu.Lock()
	defer r.mu.Unlock()
	log := r.logged.String()
	if !slices.EqualFunc(slices.Collect(strings.Lines(log)), texts, strings.Contains) {
		r.t.Fatalf("want lines with %q in the log:\n%s", texts, log)
	}
	if !strings.Contains(log, testIdentifier) {
		r.logged.Reset()
	}
}

// wantReports checks the calls of Unreadable, by a part of their reason.
func (r *rig) wantReports(want ...report) {
	r.t.Helper()
	synctest.Wait()
	r.mu.Lock()
	defer r.mu.Unlock()
	if !slices.EqualFunc(r.reports, want, func(got, want report) bool {
		return got.identifier == want.identifier && strings.Contains(got.reason, want.reason)
	}) {
		r.t.Fatalf("Unreadable got %q, want %q", r.reports, want)
	}
}

// A peer is the client or the server.
type peer struct {
	t *testing.T
	net.Conn
	in  io.Reader
	out io.Writer
}

func (r *rig) knock() *peer {
	near, far := net.Pipe()
	r.accepted <- near
	return &peer{r.t, far, far, far}
}

func (r *rig) connect() (client, server *peer) {
	client = r.knock()
	conn := <-r.dialed
	return client, &peer{r.t, conn, conn, conn}
}

// initiate takes a connection up to the server's verdict, checking that each step arrives untouched.
func (r *rig) initiate(mechanism, challenge, response string) (client, server *peer) {
	r.t.Helper()
	client, server = r.connect()
	auth := wire.Message{}.WithBytes(authMethod, []byte("TOKEN")).WithBytes(authMechanism, []byte(mechanism))
	client.tell(server, []byte(saslPreamble))
	client.tell(server, framed(saslRequestHeader, step(stateNegotiate)))
	server.tell(client, framed(saslResponseHeader, step(stateNegotiate).WithBytes(saslAuths, auth.WithBytes(authChallenge, []byte(challenge)))))
	client.tell(server, framed(saslRequestHeader, step(stateInitiate).WithBytes(saslToken, []byte(response)).WithBytes(saslAuths, auth)))
	return client, server
}

func (r *rig) login(mechanism, challenge, response string) (client, server *peer) {
	r.t.Helper()
	client, server = r.initiate(mechanism, challenge, response)
	server.tell(client, framed(saslResponseHeader, step(stateSuccess)))
	return client, server
}

func (r *rig) loginPlain() (client, server *peer) {
	r.t.Helper()
	return r.login(digestMD5, "", plainDigest)
}

// say writes b, or as much as the relay takes before it closes.
func (p *peer) say(b []byte) { _, _ = p.out.Write(b) }

func (p *peer) hear(want []byte) {
	p.t.Helper()
	got := make([]byte, len(want))
	if _, err := io.ReadFull(p.in, got); err != nil || !bytes.Equal(got, want) {
		p.t.Fatalf("read %q, %v\nwant %q", got, err, want)
	}
}

// tell checks that b reaches the other peer unchanged.
func (p *peer) tell(other *peer, b []byte) {
	p.t.Helper()
	p.say(b)
	other.hear(b)
}

// wantClosed checks that the relay closes the connection now, and says no more.
func (p *peer) wantClosed() {
	p.t.Helper()
	_ = p.SetReadDeadline(time.Now().Add(time.Millisecond))
	if n, err := p.Read(make([]byte, 1)); !errors.Is(err, io.EOF) {
		p.t.Fatalf("read %d bytes and %v, want a closed connection", n, err)
	}
}

// anyFrame is the allowance of a test's own peer.
func anyFrame() *allowance { return &allowance{limit: maxResponseFrame} }

func join(messages ...wire.Message) []byte { return slices.Concat(delimit(messages...)...) }

func withLength(content []byte) []byte {
	return append(binary.BigEndian.AppendUint32(nil, uint32(len(content))), content...)
}

func framed(messages ...wire.Message) []byte { return withLength(join(messages...)) }

func step(state int64) wire.Message { return wire.Message{}.WithInt(saslState, state) }

func callHeader(id int64) wire.Message {
	return wire.Message{}.WithInt(requestKind, kindProtobuf).WithInt(requestCallID, int64(protowire.EncodeZigZag(id))).
		WithBytes(requestClientID, []byte("client")).WithInt(requestRetries, 4).WithInt(unknownField, 1)
}

func callFrame(id int64, method, body string) []byte {
	target := wire.Message{}.WithBytes(targetProtocol, []byte("Protocol")).WithInt(unknownField, 2).WithBytes(targetMethod, []byte(method))
	return framed(callHeader(id), target, wire.Message(body))
}

func replyHeader(id, status int64) wire.Message {
	return wire.Message{}.WithInt(responseCallID, id).WithInt(responseStatus, status).WithInt(unknownField, 3)
}

func replyFrame(id int64, body string) []byte {
	return framed(replyHeader(id, statusSuccess), wire.Message(body))
}

func failureFrame(id, status int64, class string) []byte {
	return framed(replyHeader(id, status).WithBytes(responseException, []byte(class)).WithBytes(responseMessage, []byte("about "+testIdentifier)))
}

// roundTrip checks that one call and its reply pass unchanged.
func roundTrip(client, server *peer) {
	client.t.Helper()
	client.tell(server, callFrame(7, "echo", "question"))
	server.tell(client, replyFrame(7, "answer"))
}
