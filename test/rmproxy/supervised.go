package rmproxy

import (
	"fmt"
	"path/filepath"
	"testing"

	"github.com/rmproxy/rmproxy/test/loopback"
	"github.com/rmproxy/rmproxy/test/suite"
)

// Supervised is a proxy with any front that keeps its ports and its state file across restarts.
type Supervised struct {
	*Proxy

	StateFile string

	binary, file, tables string
}

// KubernetesTable is the configuration of a Kubernetes front that serves plain HTTP.
func KubernetesTable(tb testing.TB, listen, upstream, token string) string {
	tb.Helper()
	_, kubeconfig := prepareKubernetes(tb, Kubernetes{Upstream: upstream, Token: token})
	return fmt.Sprintf("[kubernetes]\nlisten = %q\nkubeconfig = %q\n", listen, kubeconfig)
}

// Supervise prepares a proxy with the given table for its front. Call Configure and Restart.
func Supervise(tb testing.TB, binary, front string) *Supervised {
	tb.Helper()
	dir := tb.TempDir()
	s := &Supervised{binary: binary, file: filepath.Join(dir, "config.toml"), StateFile: filepath.Join(dir, "state", "state.json")}
	s.tables = fmt.Sprintf("\n%s\n[admin]\nlisten = \"127.0.0.1:0\"\n[state]\nfile = %q\n", front, s.StateFile)
	return s
}

// Configure writes the file, with these keys before its fixed tables.
func (s *Supervised) Configure(tb testing.TB, config string) {
	tb.Helper()
	suite.WriteFile(tb, s.file, config+s.tables)
}

// Restart runs a new process, once the last has ended. It trusts the loopback certificate.
func (s *Supervised) Restart(tb testing.TB, env ...string) {
	tb.Helper()
	s.Proxy = runBinary(tb, s.binary, s.file, append(env, "SSL_CERT_FILE="+loopback.Cert(tb).CertFile)...)
}
