package e2e

import (
	"os"
	"path/filepath"
	"regexp"
	"strconv"
	"syscall"
	"testing"

	"github.com/prometheus/procfs"
	"k8s.io/client-go/tools/clientcmd/api"

	"github.com/rmproxy/rmproxy/test/await"
	"github.com/rmproxy/rmproxy/test/cluster"
	"github.com/rmproxy/rmproxy/test/component"
	"github.com/rmproxy/rmproxy/test/process"
	"github.com/rmproxy/rmproxy/test/suite"
)

func TestExecLeavesNothingBehindAKill(t *testing.T) {
	t.Parallel()
	for _, victim := range []string{"wrapper", "proxy", "both"} {
		t.Run(victim, func(t *testing.T) {
			t.Parallel()
			u := newTokenUser(t)
			wrapper := process.StartFor(t, u.spec(t, `echo "command=$$ proxy=$PPID;"; exec sleep 60`, "sh"))
			command, proxy := saidProcess(t, wrapper, "command"), saidProcess(t, wrapper, "proxy")
			if len(u.folders(t)) != 1 {
				t.Fatalf("folders = %q, want one", u.folders(t))
			}
			switch victim {
			case "wrapper":
				wrapper.Kill()
			case "proxy":
				_ = proxy.Kill()
				if code, err := wrapper.Wait(soon); err != nil || code != 128+int(syscall.SIGKILL) {
					t.Errorf("code %d, %v; want 137", code, err)
				}
			default: // as a kill of the process group does it
				_ = proxy.Signal(syscall.SIGSTOP)
				wrapper.Kill()
				_, _ = proxy.Kill(), command.Kill()
				awaitEnd(t, proxy)
				if _, err := process.Run(u.spec(t, "true", "sh"), soon); err != nil {
					t.Fatal(err)
				}
			}
			awaitEnd(t, command, proxy)
			if left := u.folders(t); len(left) > 0 {
				t.Errorf("%q is left", left)
			}
		})
	}
}

func TestExecServesWhatAStartScriptLeavesRunning(t *testing.T) {
	t.Parallel()
	u := newTokenUser(t)
	// The manager is a daemon, which asks for its worker once the test has seen the script return.
	const script = `setsid sh -c 'for i in $(seq 300); do [ -e go ] || sleep 0.2; done; "$0" run late --image=worker:1 --labels=app=job' "$1" \
		</dev/null >/dev/null 2>&1 &
		echo "daemon=$! proxy=$PPID;"; exit 7`
	spec := u.spec(t, script, "sh", component.Kubectl.Path(t))
	// Its caller reads to the end of the output, as $(...) does.
	spec.Args = append([]string{"sh", "-c", `out=$("$@" 2>&1); code=$?; echo "$out"; exit $code`, "sh"}, spec.Args...)
	caller := process.StartFor(t, spec)
	daemon, proxy := saidProcess(t, caller, "daemon"), saidProcess(t, caller, "proxy")
	if code, err := caller.Wait(soon); err != nil || code != 7 {
		t.Errorf("code %d, %v; want the script's 7", code, err)
	}
	if !regexp.MustCompile(`left processes running.*"processes":\[` + strconv.Itoa(daemon.Pid)).MatchString(caller.Log()) {
		t.Error("the log has no word of the daemon")
	}

	suite.WriteFile(t, filepath.Join(u.dir, "go"), "")
	awaitEnd(t, daemon, proxy)
	if pods, left := u.ns.ListPods(t), u.folders(t); len(pods) != 1 || len(left) > 0 {
		t.Errorf("%d pods and the folders %q, want the daemon's pod and no folder", len(pods), left)
	}
}

func newTokenUser(t *testing.T) *execUser {
	t.Helper()
	ns := cluster.NewNamespace(t)
	return newExecUser(t, ns, &api.AuthInfo{Token: ns.Token})
}

func (u *execUser) folders(t *testing.T) []string {
	t.Helper()
	folders, err := filepath.Glob(filepath.Join(u.dir, "rmproxy-*"))
	if err != nil {
		t.Fatal(err)
	}
	return folders
}

// saidProcess returns the one that a script has printed as NAME=PID. It ends with the test.
func saidProcess(t *testing.T, script *process.Process, name string) *os.Process {
	t.Helper()
	var said []string
	await.For(t, "the id of the "+name, 3*soon, func() bool {
		said = regexp.MustCompile(name + `=(\d+)[ ;]`).FindStringSubmatch(script.Log())
		return said != nil
	})
	pid, _ := strconv.Atoi(said[1])
	found, err := os.FindProcess(pid) // which holds on to the process, and not to its id
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _ = found.Kill() })
	return found
}

func awaitEnd(t *testing.T, processes ...*os.Process) {
	t.Helper()
	for _, p := range processes {
		await.For(t, "the end of process "+strconv.Itoa(p.Pid), 2*soon, func() bool {
			entry, err := procfs.NewProc(p.Pid)
			if err != nil {
				return true
			}
			stat, err := entry.Stat()
			return err != nil || stat.State == "Z"
		})
	}
}
