package hrpc

import (
	"bytes"
	"fmt"
	"maps"
	"os"
	"strings"
	"testing"

	"github.com/rmproxy/rmproxy/internal/front/wire"
)

func FuzzFrame(f *testing.F) {
	f.Add(callFrame(1, "method", "body"))
	f.Add(framed(callHeader(-4)))
	f.Add(replyFrame(1, "body"))
	f.Add(failureFrame(1, statusFatal, "Class"))
	f.Add([]byte("\x7f\xff\xff\xff"))
	f.Fuzz(func(t *testing.T, stream []byte) {
		fatal := startsFatal(stream)
		frame, err := readFrame(bytes.NewReader(stream), &allowance{limit: maxHandshakeFrame})
		if err != nil {
			return
		}
		if !bytes.HasPrefix(stream, withLength(frame)) {
			t.Fatalf("read %q, which is not the first frame", frame)
		}
		if r, err := parseResponse(frame); err == nil {
			if fatal != (r.status == statusFatal) {
				t.Errorf("startsFatal = %t for status %d", fatal, r.status)
			}
			if reply, err := r.reply(); err == nil && (reply.Exception == "") != (r.status == statusSuccess) {
				t.Errorf("status %d became %+v", r.status, reply)
			}
		}
		r, err := parseRequest(frame)
		if err != nil {
			return
		}
		if resp, err := parseResponse(join(r.responseHeader(Reply{}))); err != nil || resp.id != r.id {
			t.Errorf("the reply to call %d is for %d, %v", r.id, resp.id, err)
		}
		if call, target, err := r.call(); err == nil {
			call.Method += "2"
			again, _, err := packet{rest: join(retarget(target, call), call.Body)}.call()
			if err != nil || again.Method != call.Method || again.Protocol != call.Protocol || !bytes.Equal(again.Body, call.Body) {
				t.Errorf("%q was sent as %q, %v", call, again, err)
			}
		}
	})
}

func FuzzSASL(f *testing.F) {
	auth := wire.Message{}.WithBytes(authMechanism, []byte(digestMD5)).WithBytes(authChallenge, []byte(`realm="a",realm="b", maxbuf = 100`))
	for _, response := range []string{plainDigest, vectorFor(f, "").Response, vectorFor(f, "des").Response, `a="\"\\",,b=`} {
		f.Add(join(saslRequestHeader, step(stateInitiate).WithBytes(saslToken, []byte(response)).WithBytes(saslAuths, auth)))
	}
	var keys Keyring
	keys.Add([]byte(testIdentifier), []byte(testPassword))
	escape := strings.NewReplacer(`\`, `\\`, `"`, `\"`)
	f.Fuzz(func(t *testing.T, frame []byte) {
		p, err := parseRequest(frame)
		if err != nil {
			return
		}
		m, err := p.sasl()
		if err != nil {
			return
		}
		var client, server conn
		_, err = handshake{true, rpcVersion, m.mechanism, m.challenge, m.token}.unlock(&keys, &client, &server)
		if err != nil && (client.in != nil || server.out != nil) {
			t.Errorf("a connection that is to be copied has a security layer: %v", err)
		}
		d, err := parseDigest(string(m.token))
		if err != nil {
			return
		}
		var text strings.Builder
		for key, value := range d {
			fmt.Fprintf(&text, `%s="%s",`, key, escape.Replace(value))
		}
		if again, err := parseDigest(text.String()); err != nil || !maps.Equal(again, d) {
			t.Errorf("%q is read back as %q, %v", d, again, err)
		}
	})
}

func FuzzUnwrap(f *testing.F) {
	var vectors []vector
	for i, cipher := range ciphers {
		vectors = append(vectors, vectorFor(f, cipher))
		f.Add(uint8(i), vectors[i].seal(f, toServer).wrap([]byte("genuine")))
	}
	f.Fuzz(func(t *testing.T, cipher uint8, token []byte) {
		v := vectors[int(cipher)%len(vectors)]
		if data, err := v.seal(t, toServer).unwrap(bytes.Clone(token)); err == nil && string(data) != "genuine" {
			t.Errorf("a forgery unwraps to %q", data)
		}
	})
}

func FuzzTokenFile(f *testing.F) {
	for _, path := range tokenFiles {
		b, err := os.ReadFile(path)
		if err != nil {
			f.Fatal(err)
		}
		f.Add(b)
	}
	f.Add([]byte("HDTS\x00\x88\x7f\xff\xff\xff\xff\xff\xff\xff"))
	f.Fuzz(func(t *testing.T, file []byte) {
		tokens, err := parseTokenFile(file)
		size := 0
		for _, token := range tokens {
			size += 1 + len(token.identifier) + len(token.password) + len(token.kind)
		}
		if size > len(file) || err != nil && size > 0 {
			t.Errorf("%d bytes gave %d bytes of tokens and %v", len(file), size, err)
		}
	})
}
