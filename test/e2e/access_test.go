package e2e

import (
	"bufio"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"testing"

	"github.com/rmproxy/rmproxy/test/loopback"
	"github.com/rmproxy/rmproxy/test/rmproxy"
)

// These need no account.
const (
	firstUser  = 65533
	secondUser = 65534
)

func TestAccessOfASecondLocalUser(t *testing.T) {
	loopback.NeedOtherUsers(t)
	dir, err := os.MkdirTemp("", "rmproxy-users-") //nolint:usetesting // other users cannot enter a test's directory
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _ = os.RemoveAll(dir) })
	program, err := os.ReadFile(rmproxy.Binary(t))
	if err != nil {
		t.Fatal(err)
	}
	// Nothing connects to the scheduler's listener, so nothing is sent upstream.
	settings := "admin.listen = '127.0.0.1:0'\nyarn.scheduler = [{ listen = '127.0.0.1:0', upstream = '" + loopback.Address() + "' }]\n"
	binary, config := filepath.Join(dir, "rmproxy"), filepath.Join(dir, "rmproxy.toml")
	for _, err := range []error{
		os.WriteFile(binary, program, 0o700), os.WriteFile(config, []byte(settings), 0o600),
		os.Chmod(dir, 0o755), os.Chmod(binary, 0o755), os.Chmod(config, 0o644),
	} {
		if err != nil {
			t.Fatal(err)
		}
	}

	for name, args := range map[string][]string{"daemon": {"run", "--config", config}, "exec": {"exec", "--config", config, "--", "sleep", "60"}} {
		t.Run(name, func(t *testing.T) {
			admin := startAs(t, firstUser, append([]string{binary}, args...))
			wantOtherUserRefused(t, admin, "yarn/job")
			for _, uid := range []uint32{firstUser, 0} {
				if output, err := loopback.As(t, uid, binary, "status", "--json", "--admin", admin).CombinedOutput(); err != nil || strings.Contains(string(output), "read-only") {
					t.Errorf("status as user %d: %v: %s", uid, err, output)
				}
				if code, body := loopback.CallAs(t, uid, http.MethodPost, admin+"/api/v1/workloads/yarn/job/reset"); !strings.Contains(body, "no workload is named") {
					t.Errorf("reset as user %d: %d %s", uid, code, body)
				}
			}
		})
	}
}

// startAs runs a proxy until the test ends, and returns its admin URL.
func startAs(t *testing.T, uid uint32, args []string) string {
	t.Helper()
	proxy := loopback.As(t, uid, args...)
	proxy.Cancel = func() error { return proxy.Process.Signal(syscall.SIGTERM) }
	log, err := proxy.StderrPipe()
	if err == nil {
		err = proxy.Start()
	}
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _ = proxy.Wait() }) // the test's end has cancelled it
	for lines := bufio.NewScanner(log); lines.Scan(); {
		if parsed := rmproxy.ParseLines(lines.Text()); len(parsed) == 1 && parsed[0].Listener == "admin" {
			return "http://" + parsed[0].Address
		}
	}
	t.Fatal("the proxy has ended without listening")
	return ""
}

func wantOtherUserRefused(t *testing.T, admin, workload string) {
	t.Helper()
	for path, method := range map[string]string{
		"/api/v1/workloads": http.MethodGet, "/page/view": http.MethodGet, "/metrics": http.MethodGet,
		"/api/v1/workloads/" + workload + "/reset":  http.MethodPost,
		"/api/v1/workloads/" + workload + "/pause":  http.MethodPost,
		"/api/v1/workloads/" + workload + "/resume": http.MethodPost,
	} {
		if code, body := loopback.CallAs(t, secondUser, method, admin+path); code != http.StatusForbidden || !strings.Contains(body, "another user") {
			t.Errorf("%s %s as a second user: %d %s", method, path, code, body)
		}
	}
}
