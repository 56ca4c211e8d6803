package kube

import (
	"crypto/subtle"
	"net/http"
	"strings"

	utilnet "k8s.io/apimachinery/pkg/util/net"
	"k8s.io/client-go/rest"
)

// credentials are the headers by which the API server, or a gateway before it, knows a caller.
func credentials(header http.Header) http.Header {
	found := http.Header{}
	for name, values := range header {
		if name == "Authorization" || name == "Cookie" || strings.HasPrefix(name, "Impersonate-") {
			found[name] = values
		}
	}
	return found
}

// A credentialSwap is the one exception to "no borrowed rights": a request whose bearer token is
// the secret goes upstream with the proxy's credentials in its place. A client certificate
// belongs to a connection, so the two kinds of request never share one.
type credentialSwap struct {
	secret      []byte
	lent, plain http.RoundTripper
}

// lendCredentials gives the proxy's credentials to whoever shows the secret.
func (u *upstream) lendCredentials(config *rest.Config, secret string) (err error) {
	if u.forward, err = newCredentialSwap(config, secret, u.forward, "h2", "http/1.1"); err != nil {
		return err
	}
	u.upgrade, err = newCredentialSwap(config, secret, u.upgrade, "http/1.1")
	return err
}

func newCredentialSwap(config *rest.Config, secret string, plain http.RoundTripper, protocols ...string) (*credentialSwap, error) {
	config = rest.CopyConfig(config)
	config.DisableCompression, config.NextProtos = true, protocols
	if config.Dial == nil {
		config.Dial = dialer.DialContext
	}
	// client-go's own transport drops its connections when a certificate is renewed.
	lent, err := rest.TransportFor(config)
	return &credentialSwap{secret: []byte(secret), lent: lent, plain: plain}, err
}

func showsSecret(r *http.Request, secret []byte) bool {
	scheme, token, _ := strings.Cut(r.Header.Get("Authorization"), " ")
	return len(secret) > 0 && strings.EqualFold(scheme, "Bearer") && subtle.ConstantTimeCompare([]byte(token), secret) == 1
}

func (s *credentialSwap) RoundTrip(r *http.Request) (*http.Response, error) {
	if !showsSecret(r, s.secret) {
		return s.plain.RoundTrip(r)
	}
	r = utilnet.CloneRequest(r)
	r.Header.Del("Authorization")
	return s.lent.RoundTrip(r)
}

func (s *credentialSwap) CloseIdleConnections() {
	utilnet.CloseIdleConnectionsFor(s.lent)
	utilnet.CloseIdleConnectionsFor(s.plain)
}
