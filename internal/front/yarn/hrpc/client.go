package hrpc

import (
	"bufio"
	"context"
	"crypto/rand"
	"encoding/base64"
	"errors"
	"fmt"
	"io"
	"net"
	"slices"
	"strings"

	"google.golang.org/protobuf/encoding/protowire"

	"github.com/rmproxy/rmproxy/internal/front/wire"
)

const (
	contextCallID = -3
	clientIDSize  = 16
	// serverID is the realm and the name of every server that takes tokens.
	serverID = "default"

	// Field numbers, of IpcConnectionContextProto, RequestHeaderProto and SaslAuth.
	contextProtocol, targetVersion, authProtocol, authServerID = 3, 3, 3, 4
)

// A Token lets its holder log in to a server.
type Token struct{ Identifier, Password []byte }

// Ask makes one call on a connection of its own, as the holder of the token.
func Ask(ctx context.Context, address string, token Token, call Call) (Reply, error) {
	socket, err := new(net.Dialer).DialContext(ctx, "tcp", address)
	if err != nil {
		return Reply{}, err
	}
	defer socket.Close()
	defer context.AfterFunc(ctx, func() { socket.Close() })()
	return ask(socket, token, call)
}

// A client is the calling end of one connection. A write that fails shows in the next read.
type client struct {
	in        io.Reader
	out       io.Writer
	allowance allowance
}

func ask(socket io.ReadWriter, token Token, call Call) (Reply, error) {
	c := &client{in: bufio.NewReader(socket), out: socket, allowance: allowance{limit: maxAskedFrame}}
	if err := c.logIn(token); err != nil {
		return Reply{}, fmt.Errorf("logging in: %w", err)
	}
	clientID := []byte(rand.Text())[:clientIDSize]
	header := func(id int64) wire.Message {
		return saslRequestHeader.WithInt(requestCallID, int64(protowire.EncodeZigZag(id))).WithBytes(requestClientID, clientID)
	}
	c.send(header(contextCallID), wire.Message{}.WithBytes(contextProtocol, []byte(call.Protocol)))
	c.send(header(0), retarget(wire.Message{}.WithInt(targetVersion, 1), call), call.Body)
	response, err := c.receive()
	if err != nil {
		return Reply{}, err
	}
	return response.reply()
}

func (c *client) send(messages ...wire.Message) { writeFrame(c.out, delimit(messages...)...) }

func (c *client) receive() (packet, error) {
	p, err := readPacket(c.in, &c.allowance, parseResponse)
	if err == nil && p.status == statusFatal {
		err = p.refusal()
	}
	return p, err
}

func (c *client) step(m wire.Message) (saslMessage, error) {
	c.send(saslRequestHeader, m)
	p, err := c.receive()
	if err != nil {
		return saslMessage{}, err
	}
	return p.sasl()
}

func (c *client) logIn(token Token) error {
	_, _ = c.out.Write([]byte{'h', 'r', 'p', 'c', rpcVersion, 0, authProtocolSASL})
	offer, err := c.step(wire.Message{}.WithInt(saslState, stateNegotiate))
	if err != nil {
		return err
	}
	challenge, err := parseDigest(string(offer.challenge))
	if err != nil || challenge["nonce"] == "" {
		return errors.New("the server does not offer " + digestMD5)
	}
	response := challenge.respond(token)
	key, _ := response.sessionKey(token.Password)
	response["response"] = response.proof(key, methodAuthenticate)

	auth := wire.Message{}.WithBytes(authMethod, []byte("TOKEN")).WithBytes(authMechanism, []byte(digestMD5)).
		WithBytes(authProtocol, nil).WithBytes(authServerID, []byte(serverID))
	verdict, err := c.step(wire.Message{}.WithInt(saslState, stateInitiate).WithBytes(saslToken, response.format()).WithBytes(saslAuths, auth))
	if err != nil {
		return err
	}
	if final, _ := parseDigest(string(verdict.token)); verdict.state != stateSuccess || final["rspauth"] != response.proof(key, "") {
		return errors.New("the server does not know the token's password")
	}
	if response.qop() == qopAuth {
		return nil
	}
	maxbuf, badSize := challenge.maxbuf()
	sealing, badOut := newSeal(key, toServer, response["cipher"])
	unsealing, badIn := newSeal(key, toClient, response["cipher"])
	c.out = &wrapper{to: c.out, header: saslRequestHeader, seal: sealing, maxbuf: maxbuf}
	c.in = &unwrapper{from: c.in, parse: parseResponse, seal: unsealing, allowance: &c.allowance}
	return errors.Join(badSize, badOut, badIn)
}

// respond takes the strongest protection that the challenge d offers. The proof is left to the caller.
func (d digest) respond(token Token) digest {
	response := digest{
		"username": base64.StdEncoding.EncodeToString(token.Identifier), "realm": serverID, "digest-uri": "/" + serverID,
		"nonce": d["nonce"], "nc": "00000001", "cnonce": rand.Text(), "qop": qopAuth,
	}
	switch offered := strings.Split(d.qop(), ","); {
	case slices.Contains(offered, qopPrivacy):
		response["qop"] = qopPrivacy
		response["cipher"], _, _ = strings.Cut(d["cipher"], ",") // Java lists the strongest first.
	case slices.Contains(offered, qopIntegrity):
		response["qop"] = qopIntegrity
	}
	return response
}
