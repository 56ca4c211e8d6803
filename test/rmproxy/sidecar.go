package rmproxy

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"testing"

	"github.com/rmproxy/rmproxy/test/loopback"
	"github.com/rmproxy/rmproxy/test/suite"
)

// Sidecar is a KubernetesProxy as it runs in a pod: its file is in a ConfigMap's volume,
// and it comes back on the same port after a crash.
type Sidecar struct {
	*KubernetesProxy

	dir    string
	tables string // those that Configure leaves as they are
}

// StartSidecar is StartKubernetes for a Sidecar, which serves plain HTTP.
func StartSidecar(tb testing.TB, front Kubernetes) *Sidecar {
	tb.Helper()
	proxy, kubeconfig := prepareKubernetes(tb, front)
	listen := loopback.Address()
	proxy.URL = "http://" + listen
	s := &Sidecar{
		KubernetesProxy: proxy, dir: tb.TempDir(),
		tables: fmt.Sprintf("\n[kubernetes]\nlisten = %q\nkubeconfig = %q\n[admin]\nlisten = \"127.0.0.1:0\"\n", listen, kubeconfig),
	}
	if err := os.Symlink("..data/config.toml", filepath.Join(s.dir, "config.toml")); err != nil {
		tb.Fatal(err)
	}
	s.Configure(tb, front.Config)
	s.Restart(tb)
	return s
}

// Configure changes the file as the kubelet does, by swapping the symlink above it.
func (s *Sidecar) Configure(tb testing.TB, config string) {
	tb.Helper()
	version, next := tb.TempDir(), filepath.Join(s.dir, "..data_tmp")
	suite.WriteFile(tb, filepath.Join(version, "config.toml"), config+s.tables)
	if err := errors.Join(os.Symlink(version, next), os.Rename(next, filepath.Join(s.dir, "..data"))); err != nil {
		tb.Fatal(err)
	}
}

// Restart runs a new process, once the last has ended.
func (s *Sidecar) Restart(tb testing.TB) {
	tb.Helper()
	s.Proxy = run(tb, filepath.Join(s.dir, "config.toml"))
}
