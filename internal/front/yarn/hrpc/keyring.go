package hrpc

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"os"
	"slices"
	"sync"

	"github.com/rmproxy/rmproxy/internal/front/wire"
)

const (
	// maxKeys is far more than one application needs: its token is replaced once a day.
	maxKeys = 64
	// maxTokenFile is ample: a token takes a few hundred bytes.
	maxTokenFile = 4 << 20
)

var errTokenFile = errors.New("truncated or garbled token file")

type token struct {
	identifier, password []byte
	kind                 string
}

// A Keyring holds the passwords of tokens, in memory only. The zero value is empty.
type Keyring struct {
	mu   sync.Mutex
	keys []token // oldest first
}

// Add remembers a token, and forgets the oldest if there are too many.
func (k *Keyring) Add(identifier, password []byte) {
	k.mu.Lock()
	defer k.mu.Unlock()
	k.keys = slices.DeleteFunc(k.keys, func(old token) bool { return bytes.Equal(old.identifier, identifier) })
	k.keys = append(k.keys[max(len(k.keys)+1-maxKeys, 0):], token{identifier: bytes.Clone(identifier), password: bytes.Clone(password)})
}

// Password returns the password of the token with that identifier.
func (k *Keyring) Password(identifier []byte) ([]byte, bool) {
	k.mu.Lock()
	defer k.mu.Unlock()
	for _, key := range k.keys {
		if bytes.Equal(key.identifier, identifier) {
			return key.password, true
		}
	}
	return nil, false
}

// LoadFile adds the tokens of one kind from a Hadoop token file, such as a container's
// container_tokens. A file without any is not an error; a damaged one adds nothing.
func (k *Keyring) LoadFile(path, kind string) error {
	f, err := os.Open(path)
	if err != nil {
		return err
	}
	defer f.Close()
	b, err := io.ReadAll(io.LimitReader(f, maxTokenFile+1))
	if err != nil {
		return err
	}
	if len(b) > maxTokenFile {
		return fmt.Errorf("%s: a token file may hold %d bytes at most", path, maxTokenFile)
	}
	tokens, err := parseTokenFile(b)
	if err != nil {
		return fmt.Errorf("%s: %w", path, err)
	}
	for _, t := range tokens {
		if t.kind == kind {
			k.Add(t.identifier, t.password)
		}
	}
	return nil
}

func parseTokenFile(b []byte) ([]token, error) {
	b, ok := bytes.CutPrefix(b, []byte("HDTS"))
	switch {
	case !ok || len(b) == 0:
		return nil, errors.New("not a Hadoop token file")
	case b[0] == 0:
		return parseWritableTokens(b[1:])
	case b[0] == 1:
		return parseProtoTokens(b[1:])
	}
	return nil, fmt.Errorf("unknown token file format %d", b[0])
}

// parseWritableTokens reads format 0, as far as the secrets that follow the tokens.
func parseWritableTokens(b []byte) (tokens []token, err error) {
	count, b, ok := cutVint(b)
	if !ok {
		return nil, errTokenFile
	}
	for range count {
		var items [5][]byte // alias, identifier, password, kind, service
		for i := range items {
			n, rest, ok := cutVint(b)
			if !ok || n > uint64(len(rest)) {
				return nil, errTokenFile
			}
			items[i], b = rest[:n], rest[n:]
		}
		tokens = append(tokens, token{items[1], items[2], string(items[3])})
	}
	return tokens, nil
}

// cutVint splits a non-negative integer in Hadoop's own variable-length encoding off b.
func cutVint(b []byte) (v uint64, rest []byte, ok bool) {
	if len(b) == 0 {
		return 0, nil, false
	}
	first := int(int8(b[0]))
	if first >= 0 {
		return uint64(first), b[1:], true
	}
	size := -112 - first
	if size < 1 || size > 8 || size >= len(b) {
		return 0, nil, false
	}
	for _, c := range b[1 : 1+size] {
		v = v<<8 | uint64(c)
	}
	return v, b[1+size:], true
}

// parseProtoTokens reads format 1, a CredentialsProto.
func parseProtoTokens(b []byte) (tokens []token, err error) {
	const (
		credentialsTokens                         = 1
		entryToken                                = 2
		tokenIdentifier, tokenPassword, tokenKind = 1, 2, 3
	)
	credentials, _, err := wire.Cut(b)
	if err != nil {
		return nil, errTokenFile
	}
	for f := range credentials.Fields {
		if f.Number != credentialsTokens {
			continue
		}
		t := f.Message().Message(entryToken)
		if t == nil {
			return nil, errTokenFile
		}
		tokens = append(tokens, token{t.Bytes(tokenIdentifier), t.Bytes(tokenPassword), t.Text(tokenKind)})
	}
	return tokens, nil
}
