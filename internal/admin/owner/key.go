package owner

import (
	"crypto/ed25519"
	"crypto/x509"
	"encoding/pem"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
)

// KeyPath is where this user's key is. Only its public half goes with a job.
func KeyPath() (string, error) {
	dir, err := os.UserConfigDir()
	return filepath.Join(dir, "rmproxy", "owner.pem"), err
}

// LoadKey reads this user's key.
func LoadKey() (ed25519.PrivateKey, error) {
	path, err := KeyPath()
	if err != nil {
		return nil, err
	}
	text, err := os.ReadFile(path)
	if err != nil {
		return nil, err
	}
	if block, _ := pem.Decode(text); block != nil {
		parsed, _ := x509.ParsePKCS8PrivateKey(block.Bytes)
		if key, ok := parsed.(ed25519.PrivateKey); ok {
			return key, nil
		}
	}
	return nil, fmt.Errorf("%s holds no Ed25519 key: delete it, and the next job gets a new one", path)
}

// PublicKey returns the public half of this user's key, which it makes on first use.
func PublicKey() (ed25519.PublicKey, error) {
	key, err := LoadKey()
	if errors.Is(err, fs.ErrNotExist) {
		if err = makeKey(); err == nil {
			key, err = LoadKey()
		}
	}
	if err != nil {
		return nil, err
	}
	return key.Public().(ed25519.PublicKey), nil
}

func makeKey() error {
	path, pathErr := KeyPath()
	_, key, keyErr := ed25519.GenerateKey(nil)
	der, derErr := x509.MarshalPKCS8PrivateKey(key)
	if err := errors.Join(pathErr, keyErr, derErr, os.MkdirAll(filepath.Dir(path), 0o700)); err != nil {
		return err
	}
	draft, err := os.CreateTemp(filepath.Dir(path), ".owner-")
	if err != nil {
		return err
	}
	defer os.Remove(draft.Name())
	if err := errors.Join(pem.Encode(draft, &pem.Block{Type: "PRIVATE KEY", Bytes: der}), draft.Sync(), draft.Close()); err != nil {
		return err
	}
	// Unlike a rename, a link never replaces the key that another submit has just made and used.
	if err := os.Link(draft.Name(), path); !errors.Is(err, fs.ErrExist) {
		return err
	}
	return nil
}
