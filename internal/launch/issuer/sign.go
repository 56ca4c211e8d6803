package issuer

import (
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/tls"
	"crypto/x509"
	"crypto/x509/pkix"
	"encoding/pem"
	"maps"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
)

const (
	caCertKey, caKeyKey = "ca.crt", "ca.key"
	caYears             = 20
)

// complete returns a Secret's data with a CA, and a certificate of that for the names. It keeps what
// will do. A new certificate keeps the old names too, or old and new pods would take turns at signing.
func complete(old map[string][]byte, names []string) (map[string][]byte, error) {
	data := map[string][]byte{}
	maps.Copy(data, old)
	ca, err := tls.X509KeyPair(data[caCertKey], data[caKeyKey])
	if err != nil || time.Now().After(ca.Leaf.NotAfter) {
		if data[caCertKey], data[caKeyKey], err = sign(&x509.Certificate{
			Subject: pkix.Name{CommonName: "rmproxy CA"}, NotAfter: time.Now().AddDate(caYears, 0, 0),
			IsCA: true, BasicConstraintsValid: true, KeyUsage: x509.KeyUsageCertSign,
		}, nil); err != nil {
			return nil, err
		}
		if ca, err = tls.X509KeyPair(data[caCertKey], data[caKeyKey]); err != nil {
			return nil, err
		}
	}
	if pair, err := tls.X509KeyPair(data[corev1.TLSCertKey], data[corev1.TLSPrivateKeyKey]); err == nil && pair.Leaf.CheckSignatureFrom(ca.Leaf) == nil {
		has := pair.Leaf.DNSNames
		if time.Now().Before(pair.Leaf.NotAfter) && !slices.ContainsFunc(names, func(name string) bool { return !slices.Contains(has, name) }) {
			return data, nil
		}
		names = slices.Concat(names, has)
	}
	data[corev1.TLSCertKey], data[corev1.TLSPrivateKeyKey], err = sign(&x509.Certificate{
		Subject: pkix.Name{CommonName: "rmproxy"}, NotAfter: ca.Leaf.NotAfter, DNSNames: slices.Compact(slices.Sorted(slices.Values(names))),
		KeyUsage: x509.KeyUsageDigitalSignature, ExtKeyUsage: []x509.ExtKeyUsage{x509.ExtKeyUsageServerAuth},
	}, &ca)
	return data, err
}

// sign makes a key and its certificate, in PEM. With no CA the certificate signs itself.
func sign(template *x509.Certificate, ca *tls.Certificate) (certPEM, keyPEM []byte, err error) {
	key, err := ecdsa.GenerateKey(elliptic.P256(), rand.Reader)
	if err != nil {
		return nil, nil, err
	}
	if ca == nil {
		ca = &tls.Certificate{Leaf: template, PrivateKey: key}
	}
	template.NotBefore = time.Now().AddDate(0, 0, -1)
	certDER, err := x509.CreateCertificate(rand.Reader, template, ca.Leaf, key.Public(), ca.PrivateKey)
	if err != nil {
		return nil, nil, err
	}
	keyDER, err := x509.MarshalPKCS8PrivateKey(key)
	return pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: certDER}), pem.EncodeToMemory(&pem.Block{Type: "PRIVATE KEY", Bytes: keyDER}), err
}
