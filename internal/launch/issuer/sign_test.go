package issuer

import (
	"bytes"
	"crypto/tls"
	"crypto/x509"
	"maps"
	"testing"
)

func TestCompleteKeepsWhatWillDo(t *testing.T) {
	complete := func(data map[string][]byte, name string) map[string][]byte {
		t.Helper()
		data, err := complete(data, []string{name})
		if err != nil {
			t.Fatal(err)
		}
		pair, err := tls.X509KeyPair(data["tls.crt"], data["tls.key"])
		if err != nil {
			t.Fatal(err)
		}
		roots := x509.NewCertPool()
		roots.AppendCertsFromPEM(data[caCertKey])
		// Python 3.13 refuses a chain without key ids.
		if _, err := pair.Leaf.Verify(x509.VerifyOptions{Roots: roots, DNSName: name}); err != nil || len(pair.Leaf.AuthorityKeyId) == 0 {
			t.Fatalf("for %s, with the key id %x: %v", name, pair.Leaf.AuthorityKeyId, err)
		}
		return data
	}
	first := complete(nil, "old.example")
	second := complete(first, "new.example")
	if !bytes.Equal(first[caCertKey], second[caCertKey]) || !maps.EqualFunc(second, complete(second, "old.example"), bytes.Equal) {
		t.Error("a new name changed the CA, or a pod with the old one signed again")
	}
	second[caKeyKey] = []byte("damaged")
	if bytes.Equal(first[caCertKey], complete(second, "old.example")[caCertKey]) {
		t.Error("a CA without its key was kept")
	}
}
