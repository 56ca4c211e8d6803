package hrpc

import (
	"strings"
	"testing"
	"time"

	"github.com/rmproxy/rmproxy/internal/front/wire"
)

func TestUnreadableIsCopied(t *testing.T) {
	private := vectorFor(t, "3des").Response
	for _, tt := range []struct {
		mechanism, challenge, response, password string
		want                                     report
	}{
		{digestMD5, "", private, "", report{testIdentifier, "a token that the proxy does not have"}},
		{digestMD5, "", private, "other", report{testIdentifier, "wrong password"}},
		{digestMD5, "", strings.Replace(private, "3des", "aes", 1), testPassword, report{testIdentifier, `cipher "aes" is unknown`}},
		{digestMD5, "", strings.Replace(private, "3des", "", 1), testPassword, report{testIdentifier, "lacks a cipher"}},
		{digestMD5, "maxbuf=16", private, testPassword, report{testIdentifier, "the server's maxbuf"}},
		{digestMD5, "", plainDigest + `,username="b3RoZXI="`, "", report{"", "names no token"}},
		{"SCRAM-SHA-256", "", plainDigest, "", report{"", `mechanism is "SCRAM-SHA-256"`}},
	} {
		t.Run(tt.want.reason, func(t *testing.T) {
			withRig(t, nil, func(r *rig) {
				if tt.password != "" {
					r.options.Keys.Add([]byte(testIdentifier), []byte(tt.password))
				}
				client, server := r.initiate(tt.mechanism, tt.challenge, tt.response)
				r.wantReports()
				server.tell(client, framed(saslResponseHeader, step(stateSuccess)))
				r.wantReports(tt.want)
				time.Sleep(2 * handshakeTimeout)
				client.tell(server, []byte("no frame"))
				server.tell(client, []byte("nor this"))
				r.wantLog()
			})
		})
	}
}

func TestWithoutSASLTheServerDecides(t *testing.T) {
	simple := step(stateInitiate).WithBytes(saslAuths, wire.Message{}.WithBytes(authMethod, []byte("SIMPLE")))
	for _, tt := range []struct{ name, preamble, then, reason string }{
		{"no SASL", "hrpc\x09\x00\x00", "", reasonNoToken},
		{"fallback", saslPreamble, string(framed(saslRequestHeader, simple)), reasonNoToken},
		{"version", "hrpc\x0a\x00\xdf", "", "version 10"},
	} {
		t.Run(tt.name, func(t *testing.T) {
			withRig(t, nil, func(r *rig) {
				client, server := r.connect()
				client.tell(server, []byte(tt.preamble+tt.then))
				server.tell(client, failureFrame(1, statusFatal, strings.Repeat("long", 100)))
				r.wantReports()

				client, server = r.connect()
				client.tell(server, []byte(tt.preamble+tt.then))
				roundTrip(client, server)
				r.wantReports(report{"", tt.reason})
			})
		})
	}
}

func TestNoCallBeforeSuccess(t *testing.T) {
	withRig(t, nil, func(r *rig) {
		client, server := r.initiate(digestMD5, "", plainDigest)
		client.say(callFrame(1, "m", ""))
		server.tell(client, framed(saslResponseHeader, step(stateChallenge)))
		server.wantClosed()
		r.wantLog("call 1 where a SASL message is due")
	})
}

func TestBadOpening(t *testing.T) {
	for log, opening := range map[string]string{
		"not Hadoop RPC":              "GET / HTTP/1.1\r\n",
		"is over the limit of 65536":  saslPreamble + "\x00\x01\x00\x01",
		"SASL message has no state":   saslPreamble + string(framed(saslRequestHeader, nil)),
		"SASL method: garbled":        saslPreamble + string(framed(saslRequestHeader, step(stateInitiate).WithBytes(saslAuths, []byte{0xff}))),
		"the handshake took over 30s": saslPreamble + "\x00\x00",
	} {
		t.Run(log, func(t *testing.T) {
			withRig(t, nil, func(r *rig) {
				client, server := r.connect()
				client.say([]byte(opening))
				if strings.HasPrefix(opening, saslPreamble) {
					server.hear([]byte(saslPreamble))
				}
				time.Sleep(handshakeTimeout)
				client.wantClosed()
				server.wantClosed()
				r.wantLog(log)
			})
		})
	}
}
