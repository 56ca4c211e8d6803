package e2e

import (
	"encoding/json"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/rmproxy/rmproxy/test/await"
	"github.com/rmproxy/rmproxy/test/cluster"
	"github.com/rmproxy/rmproxy/test/component"
	"github.com/rmproxy/rmproxy/test/kubelet"
	"github.com/rmproxy/rmproxy/test/loopback"
	"github.com/rmproxy/rmproxy/test/process"
	"github.com/rmproxy/rmproxy/test/rmproxy"
	"github.com/rmproxy/rmproxy/test/suite"
)

func TestKubectl(t *testing.T) {
	k := newKubectl(t, "")
	kubelet.Start(t, k.ns, kubelet.None)

	manifest, err := json.Marshal(workerPod("created"))
	if err != nil {
		t.Fatal(err)
	}
	suite.WriteFile(t, filepath.Join(k.dir, "pod.json"), string(manifest))
	k.want(t, "pod/created created", "create", "--filename=pod.json")
	awaitOutcomes(t, k.proxy.Proxy, soon, 1, 0)
	k.want(t, "Running", "get", "pod", "created")

	watch := process.StartFor(t, k.spec("get", "pods", "--watch", "--output=name"))
	await.For(t, "the watch to list", soon, func() bool { return strings.Contains(watch.Log(), "pod/created") })
	k.want(t, "pod/second created", runPod("second")...)
	await.For(t, "the watch to show a new pod", soon, func() bool { return strings.Contains(watch.Log(), "pod/second") })

	k.want(t, "(server dry run)", append(runPod("dry"), "--dry-run=server")...)
	if got := k.proxy.Workload(t); got.Admitted != 2 {
		t.Errorf("workload = %+v, want 2 admitted: a dry run is no create", got)
	}

	k.want(t, "deleted", "delete", "pod", "created", "second")
	if pods := k.ns.ListPods(t); len(pods) != 0 {
		t.Errorf("the server holds %d pods, want none", len(pods))
	}
}

func TestKubectlShowsRefusal(t *testing.T) {
	t.Parallel()
	// kubectl obeys Retry-After ten times before it prints anything.
	k := newKubectl(t, "[limiter]\nmax_wait = \"0s\"\n[breaker]\nbudget = 1\ncooldown = \"1s\"\n")
	kubelet.Start(t, k.ns, kubelet.ImagePull)
	k.want(t, "pod/stuck created", runPod("stuck")...)
	await.For(t, "the budget to run out", soon, func() bool { return k.proxy.Workload(t).State == "exhausted" })

	output, err := process.Run(k.spec(runPod("refused")...), time.Minute)
	t.Logf("kubectl says: %s", output)
	if err == nil {
		t.Error("kubectl succeeded")
	}
	for _, want := range []string{k.ns.Name + "/job", "budget", "ImagePull"} {
		if !strings.Contains(output, want) {
			t.Errorf("the refusal does not mention %q", want)
		}
	}
	wantCreates(t, k.ns, 1)

	// Only creates are refused.
	k.want(t, "(server dry run)", append(runPod("dry"), "--dry-run=server")...)
	k.want(t, "deleted", "delete", "pod", "stuck")
}

func runPod(name string) []string {
	return []string{"run", name, "--image=worker:1", "--labels=app=job", "--restart=Never"}
}

// kubectl runs the real one against a proxy's HTTPS listener.
type kubectl struct {
	ns    *cluster.Namespace
	proxy *rmproxy.KubernetesProxy
	dir   string
	base  []string
}

func newKubectl(t *testing.T, config string) *kubectl {
	t.Helper()
	path := component.Kubectl.Path(t)
	ns := cluster.NewNamespace(t)
	proxy := rmproxy.StartKubernetes(t, rmproxy.Kubernetes{Upstream: ns.URL, Token: ns.Token, TLS: true, Config: config})
	return &kubectl{ns: ns, proxy: proxy, dir: t.TempDir(), base: []string{
		path, "--server=" + proxy.URL, "--certificate-authority=" + loopback.Cert(t).CertFile,
		"--token=" + ns.Token, "--namespace=" + ns.Name,
	}}
}

func (k *kubectl) spec(args ...string) process.Spec {
	return process.Spec{Name: "kubectl", Dir: k.dir, Args: slices.Concat(k.base, args)}
}

// want fails the test unless kubectl succeeds and prints the text.
func (k *kubectl) want(t *testing.T, text string, args ...string) {
	t.Helper()
	output, err := process.Run(k.spec(args...), time.Minute)
	if err != nil {
		t.Fatalf("kubectl %v: %v", args, err)
	}
	if !strings.Contains(output, text) {
		t.Fatalf("kubectl %v printed %q, want %q in it", args, output, text)
	}
}
