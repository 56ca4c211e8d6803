package e2e

import (
	"fmt"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/yaml"

	"github.com/rmproxy/rmproxy/test/await"
	"github.com/rmproxy/rmproxy/test/cluster"
	"github.com/rmproxy/rmproxy/test/component"
	"github.com/rmproxy/rmproxy/test/injected"
	"github.com/rmproxy/rmproxy/test/kubelet"
	"github.com/rmproxy/rmproxy/test/loopback"
	"github.com/rmproxy/rmproxy/test/process"
	"github.com/rmproxy/rmproxy/test/rmproxy"
	"github.com/rmproxy/rmproxy/test/suite"
)

// restrictedContext is the least with which a container passes the restricted Pod Security level.
const restrictedContext = `{runAsNonRoot: true, allowPrivilegeEscalation: false, capabilities: {drop: [ALL]}, seccompProfile: {type: RuntimeDefault}}`

// injectRig is a namespace that enforces that level, with the account that a guide gives.
type injectRig struct {
	ns *cluster.Namespace
}

func newInjectRig(t *testing.T, account string) *injectRig {
	t.Helper()
	r := &injectRig{ns: cluster.NewNamespace(t)}
	enforce := []byte(`{"metadata": {"labels": {"pod-security.kubernetes.io/enforce": "restricted"}}}`)
	if _, err := r.ns.Core.Namespaces().Patch(t.Context(), r.ns.Name, types.MergePatchType, enforce, metav1.PatchOptions{}); err != nil {
		t.Fatal(err)
	}
	await.For(t, "Pod Security to apply", soon, func() bool {
		err := dryRun(t, r.ns)
		return err != nil && strings.Contains(err.Error(), "violates PodSecurity")
	})
	role, err := filepath.Abs("../../deploy/roles/" + account + ".yaml")
	if err == nil {
		_, err = r.kubectl(t, "apply", "-f", role)
	}
	if err != nil {
		t.Fatal(err)
	}
	await.For(t, "the role to apply", time.Minute, func() bool {
		_, err := r.kubectl(t, "auth", "can-i", "create", "pods", "--as=system:serviceaccount:"+r.ns.Name+":"+account)
		return err == nil
	})
	return r
}

func (r *injectRig) kubectl(t *testing.T, args ...string) (string, error) {
	t.Helper()
	return process.Run(process.Spec{Name: "kubectl", Dir: t.TempDir(), Args: append([]string{
		component.Kubectl.Path(t), "--server=" + r.ns.URL, "--certificate-authority=" + loopback.Cert(t).CertFile,
		"--token=" + r.ns.Admin.BearerToken, "--namespace=" + r.ns.Name,
	}, args...)}, time.Minute)
}

func (r *injectRig) create(t *testing.T, pod *corev1.Pod, dryRun ...string) *corev1.Pod {
	t.Helper()
	created, err := r.ns.Pods().Create(t.Context(), pod, metav1.CreateOptions{DryRun: dryRun})
	if err != nil {
		t.Fatal(err)
	}
	return created
}

func parsePod(t *testing.T, text string) *corev1.Pod {
	t.Helper()
	var pod corev1.Pod
	if err := yaml.UnmarshalStrict([]byte(text), &pod); err != nil {
		t.Fatal(err)
	}
	return &pod
}

// injectFile runs the command on a text, and returns the file with its output.
func injectFile(t *testing.T, text string, flags ...string) string {
	t.Helper()
	path := suite.TempFile(t, "")
	_, err := process.Run(process.Spec{Name: "inject", Dir: t.TempDir(), Args: slices.Concat(
		[]string{"sh", "-c", `exec "$@" >"$0"`, path, rmproxy.Binary(t), "inject", "--image", injected.Image, suite.TempFile(t, text)}, flags,
	)}, time.Minute)
	if err != nil {
		t.Fatal(err)
	}
	return path
}

func sidecarOf(pod *kubelet.Pod) *rmproxy.Proxy {
	return &rmproxy.Proxy{Process: pod.Container("rmproxy"), AdminURL: pod.AdminURL}
}

// wantGuarded checks that the manager's workers all passed through its sidecar, and got none themselves.
func (r *injectRig) wantGuarded(t *testing.T, pod *kubelet.Pod, workers int) {
	t.Helper()
	sidecar := sidecarOf(pod)
	await.For(t, fmt.Sprint(workers, " workers to start through the sidecar"), time.Minute, func() bool {
		all := sidecar.Workloads(t)
		return len(all) == 1 && all[0].Started >= workers
	})
	if got := sidecar.Workload(t); got.Admitted != workers || got.Refused != 0 || got.Failed != 0 {
		t.Errorf("workload = %+v, want %d admitted and none refused or failed", got, workers)
	}
	wantCreates(t, r.ns, 1+workers)
	all := 0
	for _, pod := range r.ns.ListPods(t) {
		all += injected.Count(&pod)
	}
	if all != 1 {
		t.Errorf("the namespace has %d sidecars, want the manager's alone", all)
	}
}
