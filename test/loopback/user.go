package loopback

import (
	"context"
	"fmt"
	"net/url"
	"os"
	"os/exec"
	"strings"
	"syscall"
	"testing"
	"time"
)

// NeedOtherUsers skips the test unless it may run a process under another user id. Root can,
// but for one whose user namespace has a single id.
func NeedOtherUsers(tb testing.TB) {
	tb.Helper()
	if err := As(tb, 65534, "true").Run(); err != nil && os.Getenv("CI") == "true" && os.Geteuid() == 0 {
		tb.Fatalf("root cannot change a child's user id: %v", err)
	} else if err != nil {
		tb.Skipf("needs root, to run a client under another user id: %v", err)
	}
}

// As prepares a short command for a user id, which needs no account.
func As(tb testing.TB, uid uint32, args ...string) *exec.Cmd {
	tb.Helper()
	ctx, cancel := context.WithTimeout(tb.Context(), time.Minute)
	tb.Cleanup(cancel)
	cmd := exec.CommandContext(ctx, args[0], args[1:]...)
	cmd.Dir, cmd.Env = "/", []string{"PATH=" + os.Getenv("PATH"), "GORACE=atexit_sleep_ms=0"}
	cmd.SysProcAttr = &syscall.SysProcAttr{Credential: &syscall.Credential{Uid: uid, Gid: uid}}
	return cmd
}

// CallAs is Call from a process of that user's.
func CallAs(tb testing.TB, uid uint32, method, target string) (code int, body string) {
	tb.Helper()
	u, err := url.Parse(target)
	if err != nil {
		tb.Fatal(err)
	}
	request := fmt.Sprintf("%s %s HTTP/1.0\r\nHost: %s\r\nContent-Length: 0\r\n\r\n", method, u.RequestURI(), u.Host)
	output, err := As(tb, uid, "bash", "-c", `exec 3<>"/dev/tcp/$0/$1" && printf %s "$2" >&3 && cat <&3`, u.Hostname(), u.Port(), request).CombinedOutput()
	if _, scanErr := fmt.Sscanf(string(output), "HTTP/1.0 %d", &code); err != nil || scanErr != nil {
		tb.Fatalf("%s %s as user %d: %v: %s", method, target, uid, err, output)
	}
	_, body, _ = strings.Cut(string(output), "\r\n\r\n")
	return code, body
}
