package bench

import (
	"fmt"
	"net/http"
	"os"
	"path/filepath"
	"testing"
	"time"

	"github.com/rmproxy/rmproxy/test/loopback"
	"github.com/rmproxy/rmproxy/test/process"
	"github.com/rmproxy/rmproxy/test/rmproxy"
	"github.com/rmproxy/rmproxy/test/suite"
)

// unlimited is the configuration under which rmproxy guards every create and holds none.
var unlimited = outOfReach.config()

const defaults = ""

func (l limit) config() string {
	return fmt.Sprintf("[limiter]\nrate = %d.0\nburst = %d\n", l.rate, l.burst)
}

// A sidecar is rmproxy as a peer.
type sidecar struct {
	*peer

	admin   *rmproxy.Proxy
	readyIn time.Duration
}

// sidecarBinary keeps its symbols, which take no memory, so that perf can name its functions.
var sidecarBinary suite.Shared[string]

// startSidecar keeps the state file in memory, as a pod's sidecar does.
func startSidecar(tb testing.TB, upstream, token, config string) *sidecar {
	tb.Helper()
	volume, err := os.MkdirTemp("/dev/shm", "rmproxy-bench-") //nolint:usetesting // TempDir may be on a disk
	if err != nil {
		tb.Fatal(err)
	}
	tb.Cleanup(func() { _ = os.RemoveAll(volume) })
	return startRMProxy(tb, "rmproxy", upstream, token, fmt.Sprintf("%s[state]\nfile = %q\n", config, filepath.Join(volume, "state.json")))
}

// startStateless shows what the state file costs.
func startStateless(tb testing.TB, upstream, token string) *sidecar {
	tb.Helper()
	return startRMProxy(tb, "rmproxy, no state file", upstream, token, unlimited)
}

func startRMProxy(tb testing.TB, name, upstream, token, config string) *sidecar {
	tb.Helper()
	binary := sidecarBinary.Get(tb, func() (string, error) { return build("cmd/rmproxy", "-ldflags=-w") })
	p, address := newPeer(tb, name)
	admin := loopback.Address()
	file := p.write(tb, "config.toml", fmt.Sprintf("%s[kubernetes]\nlisten = %q\nkubeconfig = %q\n[admin]\nlisten = %q\n",
		config, address, p.writeKubeconfig(tb, upstream, token), admin))

	began := time.Now()
	p.Process = process.StartFor(tb, process.Spec{Name: "rmproxy", Dir: p.dir, Args: []string{binary, "run", "--config", file}})
	s := &sidecar{peer: p, admin: &rmproxy.Proxy{Process: p.Process, AdminURL: "http://" + admin}}
	for ; !p.Exited() && time.Since(began) < time.Minute; time.Sleep(time.Millisecond) {
		if code, _ := loopback.Get(tb, s.admin.AdminURL+"/readyz"); code == http.StatusOK {
			s.readyIn = time.Since(began)
			return s
		}
	}
	tb.Fatal("rmproxy did not become ready")
	return nil
}

// total adds up the counts of all workloads.
func (s *sidecar) total(tb testing.TB) (sum rmproxy.Workload) {
	tb.Helper()
	for _, w := range s.admin.Workloads(tb) {
		sum.Admitted += w.Admitted
		sum.Starting += w.Starting
		sum.Started += w.Started
	}
	return sum
}

func (p *peer) writeKubeconfig(tb testing.TB, upstream, token string) string {
	tb.Helper()
	return p.write(tb, "kubeconfig", loopback.Kubeconfig(tb, upstream, "token", token))
}
