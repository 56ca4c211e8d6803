// Package rmproxy runs the real binary and sees it only as a user can: through
// its listeners, its log and its exit code.
package rmproxy

import (
	"fmt"
	"net/http"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/rmproxy/rmproxy/test/await"
	"github.com/rmproxy/rmproxy/test/process"
	"github.com/rmproxy/rmproxy/test/suite"
)

// AdminToken is that of every proxy that Start runs.
const AdminToken = "the-tests-admin-token"

// Proxy is a running `rmproxy run`.
type Proxy struct {
	*process.Process

	AdminURL string

	crashed bool
}

// Start runs the proxy with this configuration, to which it adds the [admin]
// table, and waits until it is ready. When the test ends the proxy must exit
// with code 0 on SIGTERM, which it does not after a data race.
func Start(tb testing.TB, config string) *Proxy {
	tb.Helper()
	dir := tb.TempDir()
	file := filepath.Join(dir, "config.toml")
	tokenFile := filepath.Join(dir, "admin-token")
	suite.WriteFile(tb, tokenFile, AdminToken)
	suite.WriteFile(tb, file, fmt.Sprintf("%s\n[admin]\nlisten = \"127.0.0.1:0\"\ntoken_file = %q\n", config, tokenFile))
	return run(tb, file)
}

func run(tb testing.TB, file string) *Proxy {
	tb.Helper()
	return runBinary(tb, Binary(tb), file)
}

func runBinary(tb testing.TB, binary, file string, env ...string) *Proxy {
	tb.Helper()
	p := &Proxy{Process: process.StartFor(tb, process.Spec{
		Name: "rmproxy",
		Dir:  filepath.Dir(file),
		Args: []string{binary, "run", "--config", file},
		Env:  append(env, "GORACE=atexit_sleep_ms=0"),
	})}
	tb.Cleanup(func() { p.Stop(tb) })

	p.AdminURL = "http://" + p.Address(tb, "admin")
	await.For(tb, "/readyz", 30*time.Second, func() bool {
		code, _ := p.get(tb, "/readyz")
		return code == http.StatusOK
	})
	return p
}

// Stop sends SIGTERM and fails the test unless the proxy exits with code 0.
func (p *Proxy) Stop(tb testing.TB) {
	tb.Helper()
	p.Terminate()
	if code, err := p.Wait(30 * time.Second); err != nil {
		tb.Errorf("after SIGTERM: %v", err)
	} else if code != 0 && !p.crashed {
		tb.Errorf("rmproxy exited with code %d, want 0", code)
	}
	if _, report, found := strings.Cut(p.Log(), "WARNING: DATA RACE"); found {
		report, _, _ = strings.Cut(report, "==================")
		tb.Errorf("data race in rmproxy:%s", report)
	}
}

// Crash ends the proxy with SIGKILL.
func (p *Proxy) Crash() {
	p.crashed = true
	p.Kill()
}
