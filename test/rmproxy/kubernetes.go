package rmproxy

import (
	"fmt"
	"path/filepath"
	"testing"

	"github.com/rmproxy/rmproxy/test/loopback"
	"github.com/rmproxy/rmproxy/test/suite"
)

// Kubernetes describes a proxy with a Kubernetes front.
type Kubernetes struct {
	Upstream string // a URL that serves the loopback certificate
	Token    string // the proxy's own
	TLS      bool   // whether the listener serves HTTPS
	Config   string // TOML for anything but [kubernetes] and [admin]; "" leaves the defaults
}

// KubernetesProxy is a Proxy with a Kubernetes front.
type KubernetesProxy struct {
	*Proxy

	URL       string
	tokenFile string
}

// StartKubernetes is Start for a Kubernetes front.
func StartKubernetes(tb testing.TB, front Kubernetes) *KubernetesProxy {
	tb.Helper()
	p, kubeconfig := prepareKubernetes(tb, front)
	scheme, cert := "http://", loopback.Cert(tb)
	config := fmt.Sprintf("%s\n[kubernetes]\nlisten = \"127.0.0.1:0\"\nkubeconfig = %q\n", front.Config, kubeconfig)
	if front.TLS {
		scheme = "https://"
		config += fmt.Sprintf("tls_cert = %q\ntls_key = %q\n", cert.CertFile, cert.KeyFile)
	}
	p.Proxy = Start(tb, config)
	p.URL = scheme + p.Address(tb, "kubernetes")
	return p
}

func prepareKubernetes(tb testing.TB, front Kubernetes) (p *KubernetesProxy, kubeconfig string) {
	tb.Helper()
	dir := tb.TempDir()
	p, kubeconfig = &KubernetesProxy{tokenFile: filepath.Join(dir, "token")}, filepath.Join(dir, "kubeconfig")
	p.SetToken(tb, front.Token)
	suite.WriteFile(tb, kubeconfig, loopback.Kubeconfig(tb, front.Upstream, "tokenFile", p.tokenFile))
	return p, kubeconfig
}

// SetToken replaces the proxy's token file.
func (p *KubernetesProxy) SetToken(tb testing.TB, token string) {
	tb.Helper()
	suite.WriteFile(tb, p.tokenFile, token)
}
