package e2e

import (
	"bufio"
	"crypto/hmac"
	"crypto/md5"
	"crypto/rc4"
	"encoding/base64"
	"encoding/binary"
	"fmt"
	"io"
	"net"
	"slices"
	"strings"

	"google.golang.org/protobuf/encoding/protowire"

	"github.com/rmproxy/rmproxy/internal/front/wire"
)

// The headers of SASL's messages, whose call id is -33.
var (
	saslToServer = wire.Message{}.WithInt(1, 2).WithInt(3, 65)
	saslToClient = wire.Message{}.WithInt(1, 1<<32-33).WithInt(2, 0)
)

// An rpcPeer is a scripted end of a Hadoop RPC connection. Under privacy it wraps each frame whole, as Hadoop does.
type rpcPeer struct {
	net.Conn
	in         *bufio.Reader
	saslHeader wire.Message

	sealing, unsealing *rc4.Cipher
	macKey             [md5.Size]byte
	sent               uint32
	unread             []byte
}

func rpcFrame(messages ...wire.Message) []byte {
	frame := make([]byte, 4)
	for _, m := range messages {
		frame = protowire.AppendBytes(frame, m)
	}
	binary.BigEndian.PutUint32(frame, uint32(len(frame)-4))
	return frame
}

func (p *rpcPeer) send(frame []byte) error {
	if p.sealing != nil {
		trailer := binary.BigEndian.AppendUint32([]byte{0, 1}, p.sent)
		p.sent++
		mac := hmac.New(md5.New, p.macKey[:])
		mac.Write(trailer[2:])
		mac.Write(frame)
		token := slices.Concat(frame, mac.Sum(nil)[:10], trailer)
		p.sealing.XORKeyStream(token, token[:len(token)-len(trailer)])
		frame = rpcFrame(p.saslHeader, wire.Message{}.WithInt(2, 5).Append(3, token))
	}
	_, err := p.Write(frame)
	return err
}

// receive returns the messages of the next frame.
func (p *rpcPeer) receive() ([]wire.Message, error) {
	if p.unsealing == nil {
		return readRPCFrame(p.in)
	}
	return readRPCFrame(readerFunc(p.unwrap))
}

type readerFunc func([]byte) (int, error)

func (f readerFunc) Read(p []byte) (int, error) { return f(p) }

func (p *rpcPeer) unwrap(into []byte) (int, error) {
	if len(p.unread) == 0 {
		wrap, err := readRPCFrame(p.in)
		if err != nil {
			return 0, err
		}
		token := wrap[1].Bytes(3)
		p.unsealing.XORKeyStream(token, token[:len(token)-6])
		p.unread = token[:len(token)-16]
	}
	n := copy(into, p.unread)
	p.unread = p.unread[n:]
	return n, nil
}

func readRPCFrame(r io.Reader) (messages []wire.Message, err error) {
	var size uint32
	if err := binary.Read(r, binary.BigEndian, &size); err != nil {
		return nil, err
	}
	frame := make([]byte, size)
	for _, err = io.ReadFull(r, frame); err == nil && len(frame) > 0; {
		var m wire.Message
		m, frame, err = wire.Cut(frame)
		messages = append(messages, m)
	}
	return messages, err
}

const scriptedPassword = "password"

// sessionKey is H(A1) of RFC 2831, for an empty realm and empty nonces.
func sessionKey(username string) [md5.Size]byte {
	secret := md5.Sum([]byte(username + "::" + base64.StdEncoding.EncodeToString([]byte(scriptedPassword))))
	return md5.Sum(append(secret[:], "::"...))
}

func (p *rpcPeer) protect(username, out, in string) {
	session := sessionKey(username)
	cipher := func(direction string) *rc4.Cipher {
		key := md5.Sum(fmt.Appendf(nil, "%sDigest H(A1) to %s sealing key magic constant", session[:], direction))
		c, _ := rc4.NewCipher(key[:])
		return c
	}
	p.sealing, p.unsealing = cipher(out), cipher(in)
	p.macKey = md5.Sum(fmt.Appendf(nil, "%sDigest session key to %s signing key magic constant", session[:], out))
}

func (p *rpcPeer) logIn(identifier []byte, private bool) error {
	username := base64.StdEncoding.EncodeToString(identifier)
	response := `username="` + username + `"`
	if private {
		proof := md5.Sum(fmt.Appendf(nil, "%x::::auth-conf:%x", sessionKey(username), md5.Sum([]byte("AUTHENTICATE::"+strings.Repeat("0", 32)))))
		response += fmt.Sprintf(",qop=auth-conf,cipher=rc4,response=%x", proof)
	}
	initiate := wire.Message{}.WithInt(2, 2).Append(3, []byte(response)).Append(4, wire.Message{}.Append(1, []byte("TOKEN")).Append(2, []byte("DIGEST-MD5")))
	_ = p.send(append([]byte("hrpc\x09\x00\xdf"), rpcFrame(saslToServer, initiate)...)) // The answer tells.
	_, err := p.receive()
	if private {
		p.protect(username, "client-to-server", "server-to-client")
	}
	return err
}

func (p *rpcPeer) acceptLogin() error {
	_, _ = p.in.Discard(len("hrpc...")) // The next read tells.
	initiate, err := p.receive()
	if err != nil {
		return err
	}
	err = p.send(rpcFrame(saslToClient, wire.Message{}.WithInt(2, 0)))
	if response := initiate[1].Text(3); strings.Contains(response, "auth-conf") {
		p.protect(strings.Split(response, `"`)[1], "server-to-client", "client-to-server")
	}
	return err
}
