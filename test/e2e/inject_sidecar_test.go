package e2e

import (
	"os"
	"slices"
	"strings"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/rmproxy/rmproxy/test/await"
	"github.com/rmproxy/rmproxy/test/incluster"
	"github.com/rmproxy/rmproxy/test/injected"
	"github.com/rmproxy/rmproxy/test/kubelet"
	"github.com/rmproxy/rmproxy/test/loopback"
	"github.com/rmproxy/rmproxy/test/rmproxy"
	"github.com/rmproxy/rmproxy/test/suite"
)

func TestInjectGivesNoTokenThatTheAccountDenies(t *testing.T) {
	t.Parallel()
	const account = "{apiVersion: v1, kind: ServiceAccount, metadata: {name: client}, automountServiceAccountToken: false}\n"
	r := newInjectRig(t, "client")
	for _, path := range []string{suite.TempFile(t, account), injectFile(t, labeledClient, "--sidecar=ordinary")} {
		if _, err := r.kubectl(t, "apply", "-f", path); err != nil {
			t.Fatal(err)
		}
	}
	stored := r.ns.ListPods(t)[0]
	if injected.Count(&stored) != 1 || slices.ContainsFunc(stored.Spec.Volumes, func(v corev1.Volume) bool { return v.Projected != nil }) {
		t.Fatalf("want a sidecar and no token in %v", &stored.Spec)
	}

	// The manager starts, sees no token as it would with no proxy, and its pod can finish.
	pod := kubelet.RunPod(t, r.ns, &stored, injected.Images(t, "manager", incluster.Image))
	if code, err := pod.Container("manager").Wait(time.Minute); code != 1 || !strings.Contains(pod.Container("manager").Log(), "token: no such file") {
		t.Errorf("the manager ended with code %d, %v: %s", code, err, pod.Container("manager").Log())
	}
	if code, err := pod.Container("rmproxy").Wait(time.Minute); code != 0 || err != nil {
		t.Errorf("the sidecar ended with code %d: %v", code, err)
	}

	if out := operate(t, 0, "inject", "--image", injected.Image, suite.TempFile(t, account+"---\n"+labeledClient)); strings.Contains(out, injected.Image) ||
		!strings.Contains(out, "no service account token") {
		t.Errorf("with the account in its file, inject printed:\n%s", out)
	}
}

func TestInjectOrdinarySidecarOutlivesACrash(t *testing.T) {
	t.Parallel()
	r := newInjectRig(t, "client")
	if _, err := r.kubectl(t, "apply", "-f", injectFile(t, labeledClient, "--sidecar=ordinary")); err != nil {
		t.Fatal(err)
	}
	pod := r.runClient(t)
	time.Sleep(time.Second) // for the state file
	lines := sidecarOf(pod).Lines()
	proxy, err := os.FindProcess(lines[slices.IndexFunc(lines, func(l rmproxy.Line) bool { return l.Message == "proxy started" })].Pid)
	if err == nil {
		err = proxy.Kill()
	}
	if err != nil {
		t.Fatal(err)
	}
	took := await.For(t, "a new proxy", soon, func() bool {
		if sidecarOf(pod).Logged("proxy started") < 2 {
			return false
		}
		code, _ := loopback.Get(t, pod.AdminURL+"/readyz")
		return code != 0
	})
	t.Logf("measured: the proxy was back %.1f s after kill -9", took.Seconds())
	pod.Container("manager").Signal(incluster.More)
	r.wantGuarded(t, pod, 2)
	sidecarOf(pod).Stop(t)
}
