package owner

import (
	"context"
	"crypto/ed25519"
	"crypto/rand"
	"crypto/sha256"
	"crypto/tls"
	"crypto/x509"
	"encoding/binary"
	"errors"
	"fmt"
	"net"
	"strconv"
	"time"
)

const (
	// Linux's ephemeral ports, on which no service counts.
	firstPort, ports = 32768, 28232
	// tries is so many that a node with a third of those ports in use has a free one.
	tries = 12
	// A port that another program has may take a connection and say nothing.
	handshakeTimeout = 2 * time.Second
)

// A Place is where the private proxy of a YARN application waits for its owner.
type Place struct{ Node, Application string }

// Addresses lists those of which the proxy takes the first that is free. They follow from
// the application's id, since YARN has no place in which the proxy could publish a port.
// Other releases must arrive at the same.
func (p Place) Addresses() []string {
	digest := sha256.Sum256([]byte(p.Application))
	addresses := make([]string, tries)
	for i := range addresses {
		port := firstPort + int(binary.BigEndian.Uint16(digest[2*i:]))%ports
		addresses[i] = net.JoinHostPort(p.Node, strconv.Itoa(port))
	}
	return addresses
}

// ServerTLS ends the handshake of every caller but the holder of the key.
func (p Place) ServerTLS(owner ed25519.PublicKey) (*tls.Config, error) {
	_, key, err := ed25519.GenerateKey(nil)
	if err != nil {
		return nil, err
	}
	config, err := selfSigned(p.Application, key)
	if err != nil {
		return nil, err
	}
	config.ClientAuth = tls.RequireAnyClientCert
	config.VerifyConnection = func(state tls.ConnectionState) error {
		if len(state.PeerCertificates) == 0 || !owner.Equal(state.PeerCertificates[0].PublicKey) {
			return errors.New("not the owner's key")
		}
		return nil
	}
	return config, nil
}

// Dial finds the application's proxy and shows it the key. If that is the wrong one, the first read fails.
func (p Place) Dial(ctx context.Context, key ed25519.PrivateKey) (net.Conn, error) {
	config, err := selfSigned("owner", key)
	if err != nil {
		return nil, err
	}
	// Nobody vouches for the proxy's certificate. A program that poses as it learns nothing that it could use.
	config.InsecureSkipVerify = true
	config.VerifyConnection = func(state tls.ConnectionState) error {
		if state.PeerCertificates[0].Subject.CommonName != p.Application {
			return errors.New("the port is another program's")
		}
		return nil
	}
	dialer := tls.Dialer{Config: config, NetDialer: &net.Dialer{Timeout: handshakeTimeout}}
	var first error
	for _, address := range p.Addresses() {
		conn, err := dialer.DialContext(ctx, "tcp", address)
		if err == nil {
			return conn, nil
		}
		if first == nil {
			first = fmt.Errorf("%s: %w", address, err)
		}
	}
	return nil, first
}

func selfSigned(name string, key ed25519.PrivateKey) (*tls.Config, error) {
	template := new(x509.Certificate)
	template.Subject.CommonName = name
	der, err := x509.CreateCertificate(rand.Reader, template, template, key.Public(), key)
	return &tls.Config{MinVersion: tls.VersionTLS13, Certificates: []tls.Certificate{{Certificate: [][]byte{der}, PrivateKey: key}}}, err
}
