package loopback

import (
	"fmt"
	"testing"
)

// Kubeconfig is the text of one for a server with the loopback certificate.
// Its user has one field, such as token or tokenFile.
func Kubeconfig(tb testing.TB, server, field, value string) string {
	tb.Helper()
	return fmt.Sprintf(`apiVersion: v1
kind: Config
current-context: test
contexts: [{name: test, context: {cluster: test, user: test}}]
clusters: [{name: test, cluster: {server: %q, certificate-authority: %q}}]
users: [{name: test, user: {%s: %q}}]
`, server, Cert(tb).CertFile, field, value)
}
