package hrpc

import (
	"fmt"
	"io"
	"net"
	"strings"
	"testing"

	"github.com/rmproxy/rmproxy/internal/front/wire"
)

// serveEcho is a server that echoes one call, after a login in which it uses this password.
func serveEcho(socket net.Conn, offer, password string) {
	defer socket.Close()
	c := newConn("client", parseRequest, socket)
	c.calls.limit = maxRequestFrame
	_, _ = io.ReadFull(c, make([]byte, len(saslPreamble)))
	h := handshake{challenge: []byte(`realm="default",nonce="n",` + offer)}
	_, _ = c.receive(anyFrame())
	auth := wire.Message{}.WithBytes(authMechanism, []byte(digestMD5)).WithBytes(authChallenge, h.challenge)
	c.send(join(saslResponseHeader, step(stateNegotiate).WithBytes(saslAuths, auth)))
	p, _ := c.receive(anyFrame())
	m, _ := p.sasl()
	response, _ := parseDigest(string(m.token))
	key, _ := response.sessionKey([]byte(password))
	c.send(join(saslResponseHeader, step(stateSuccess).WithBytes(saslToken, []byte("rspauth="+response.proof(key, "")))))
	if response.qop() != qopAuth {
		_ = h.protect(response, key, c, &conn{})
	}
	_, _ = c.receive(anyFrame()) // the context
	p, _ = c.receive(anyFrame())
	call, _, _ := p.call()
	c.send(join(p.responseHeader(Reply{}), fmt.Appendf(nil, "%s %s.%s(%s)", response.qop(), call.Protocol, call.Method, call.Body)))
}

func TestAskTakesTheStrongestProtectionFromAServerThatKnowsThePassword(t *testing.T) {
	for _, test := range []struct{ offer, password, want string }{
		{`qop="auth"`, testPassword, "auth P.m(b)"},
		{`qop="auth,auth-int"`, testPassword, "auth-int P.m(b)"},
		{`qop="auth,auth-conf",cipher="3des,rc4"`, testPassword, "auth-conf P.m(b)"},
		{`qop="auth"`, "another", "does not know the token's password"},
		{`qop="auth-conf",cipher="rot13"`, testPassword, "rot13"},
	} {
		near, far := net.Pipe()
		go serveEcho(far, test.offer, test.password)
		reply, err := ask(near, Token{[]byte(testIdentifier), []byte(testPassword)}, Call{"P", "m", []byte("b")})
		near.Close()
		if got := fmt.Sprint(string(reply.Body), err); !strings.Contains(got, test.want) {
			t.Errorf("with %s: got %q, want %q", test.offer, got, test.want)
		}
	}
}
