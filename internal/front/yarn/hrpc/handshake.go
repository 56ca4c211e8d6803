package hrpc

import (
	"encoding/base64"
	"errors"
	"fmt"
	"io"
	"time"
)

const (
	handshakeTimeout = 30 * time.Second
	authProtocolSASL = 0xdf

	reasonNoToken = "the client does not authenticate with a token; " +
		"check that the upstream is a port that requires one, and that only its clients are sent here"
	adviceTokenFile = "start the proxy in the client's container, with HADOOP_TOKEN_FILE_LOCATION naming its token file"
	adviceAuthOnly  = "set hadoop.rpc.protection to authentication"
)

// A handshake is what the relay has overheard of a connection's opening.
type handshake struct {
	// accepted is whether the server has said SUCCESS. Until then the rest is only a claim.
	accepted            bool
	version             byte
	mechanism           string
	challenge, response []byte
}

// shakeHands passes the opening on unchanged, for as long as it follows the steps of SASL.
func (s *session) shakeHands() (h handshake, err error) {
	deadline := time.AfterFunc(handshakeTimeout, func() {
		s.stop(fmt.Errorf("the handshake took over %v", handshakeTimeout))
	})
	defer deadline.Stop()

	s.server.watch(s.stop)
	var preamble [7]byte // "hrpc", version, service class, auth protocol
	if n, err := io.ReadFull(s.client, preamble[:]); n == 0 {
		return h, err
	} else if err != nil || string(preamble[:4]) != "hrpc" {
		return h, s.client.blame(errors.New("not Hadoop RPC"))
	}
	_, _ = s.server.Write(preamble[:])
	if h.version = preamble[4]; h.version != rpcVersion || preamble[6] != authProtocolSASL {
		return h, nil
	}
	for {
		m, err := passSASL(s.client, s.server)
		if err != nil {
			return h, err
		}
		if m.state == stateInitiate {
			if h.mechanism = m.mechanism; m.method == "SIMPLE" {
				return h, nil // The server does not answer a fallback from SASL.
			}
		}
		h.response = m.token

		s.client.watch(s.stop)
		if m, err = passSASL(s.server, s.client); err != nil {
			return h, err
		}
		switch m.state {
		case stateSuccess:
			h.accepted = true
			return h, nil
		case stateNegotiate:
			h.challenge = m.challenge
		case stateChallenge:
			h.challenge = m.token
		}
		s.server.watch(s.stop)
	}
}

// passSASL passes one step on, or the server's refusal to take another.
func passSASL(from, to *conn) (saslMessage, error) {
	p, err := from.receive(&allowance{limit: maxHandshakeFrame})
	if err != nil {
		return saslMessage{}, err
	}
	if p.status != statusSuccess {
		to.send(p.frame)
		return saslMessage{}, p.refusal()
	}
	m, err := p.sasl()
	if err != nil {
		return m, from.blame(err)
	}
	to.send(p.frame)
	return m, nil
}

// unlock makes both connections ready for calls. An error tells the user why they can only be copied.
func (h handshake) unlock(keys *Keyring, client, server *conn) (identifier []byte, err error) {
	switch {
	case h.version != rpcVersion:
		return nil, fmt.Errorf("the client speaks version %d of Hadoop RPC; use one that speaks version %d", h.version, rpcVersion)
	case !h.accepted || h.mechanism == "":
		return nil, errors.New(reasonNoToken)
	case h.mechanism != digestMD5:
		return nil, fmt.Errorf("the SASL mechanism is %.40q; use a token, with hadoop.security.sasl.mechanism set to %s", h.mechanism, digestMD5)
	}
	response, err := parseDigest(string(h.response))
	if err == nil {
		identifier, err = base64.StdEncoding.DecodeString(response["username"])
	}
	if err != nil || len(identifier) == 0 {
		return nil, errors.New("the SASL response names no token in the way of Hadoop's own client; use that client")
	}
	if response.qop() == qopAuth {
		return identifier, nil
	}

	password, ok := keys.Password(identifier)
	if !ok {
		return identifier, fmt.Errorf("the connection is signed or encrypted with a token that the proxy does not have; %s, or %s", adviceTokenFile, adviceAuthOnly)
	}
	key, ok := response.sessionKey(password)
	if !ok {
		return identifier, fmt.Errorf("the proxy has the wrong password for the client's token; %s", adviceTokenFile)
	}
	if err := h.protect(response, key, client, server); err != nil {
		return identifier, fmt.Errorf("%w; %s", err, adviceAuthOnly)
	}
	return identifier, nil
}

// protect puts the security layer that the client chose on both connections.
func (h handshake) protect(response digest, key [16]byte, client, server *conn) error {
	var cipher string
	switch qop := response.qop(); {
	case qop == qopPrivacy && response["cipher"] != "":
		cipher = response["cipher"]
	case qop != qopIntegrity:
		return fmt.Errorf("the protection %.40q is unknown or lacks a cipher", qop)
	}
	challenge, err := parseDigest(string(h.challenge))
	if err != nil {
		return fmt.Errorf("in the server's challenge, %w", err)
	}
	serverMax, err := challenge.maxbuf()
	if err != nil {
		return fmt.Errorf("the server's %w", err)
	}
	clientMax, err := response.maxbuf()
	if err != nil {
		return fmt.Errorf("the client's %w", err)
	}
	// The connections share keys but carry different messages, so each has a chain of its own each way.
	var seals [4]*seal
	for i, dir := range []direction{toServer, toServer, toClient, toClient} {
		if seals[i], err = newSeal(key, dir, cipher); err != nil {
			return err
		}
	}
	client.in = &unwrapper{from: client, parse: parseRequest, seal: seals[0], allowance: &client.calls}
	server.out = &wrapper{to: server, header: saslRequestHeader, seal: seals[1], maxbuf: serverMax}
	server.in = &unwrapper{from: server, parse: parseResponse, seal: seals[2], allowance: &server.calls}
	client.out = &wrapper{to: client, header: saslResponseHeader, seal: seals[3], maxbuf: clientMax}
	return nil
}
