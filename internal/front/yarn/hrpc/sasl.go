package hrpc

import (
	"errors"
	"fmt"

	"google.golang.org/protobuf/encoding/protowire"

	"github.com/rmproxy/rmproxy/internal/front/wire"
)

// The values of RpcSaslProto's state.
const (
	stateSuccess = iota
	stateNegotiate
	stateInitiate
	stateChallenge
	stateResponse
	stateWrap
)

// Field numbers.
const (
	// RpcSaslProto
	saslState, saslToken, saslAuths = 2, 3, 4
	// SaslAuth
	authMethod, authMechanism, authChallenge = 1, 2, 5
)

const digestMD5 = "DIGEST-MD5"

// The headers of a WRAP, on its way to the server and to the client.
var (
	saslRequestHeader = wire.Message{}.WithInt(requestKind, kindProtobuf).WithInt(requestOp, 0).
				WithInt(requestCallID, int64(protowire.EncodeZigZag(saslCallID))).WithBytes(requestClientID, nil)
	saslResponseHeader = wire.Message{}.WithInt(responseCallID, 1<<32+saslCallID).WithInt(responseStatus, statusSuccess)
)

// A saslMessage is one step of the handshake, or one WRAP after it.
type saslMessage struct {
	state uint64
	token []byte
	// method and mechanism are the client's choice, in an INITIATE.
	method, mechanism string
	// challenge is the one that comes with an offer of DIGEST-MD5, in a NEGOTIATE.
	challenge []byte
}

func (p packet) sasl() (saslMessage, error) {
	if p.id != saslCallID {
		return saslMessage{}, fmt.Errorf("call %d where a SASL message is due", p.id)
	}
	m, _, err := wire.Cut(p.rest)
	if err != nil {
		return saslMessage{}, fmt.Errorf("SASL message: %w", err)
	}
	state, ok := m.Uint(saslState)
	if !ok {
		return saslMessage{}, errors.New("SASL message has no state")
	}
	s := saslMessage{state: state, token: m.Bytes(saslToken)}
	for f := range m.Repeated(saslAuths) {
		auth, err := wire.Parse(f.Bytes)
		if err != nil {
			return saslMessage{}, fmt.Errorf("SASL method: %w", err)
		}
		s.method, s.mechanism = auth.Text(authMethod), auth.Text(authMechanism)
		if s.mechanism == digestMD5 {
			s.challenge = auth.Bytes(authChallenge)
		}
	}
	return s, nil
}
