package e2e

import (
	"strings"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/rmproxy/rmproxy/test/await"
	"github.com/rmproxy/rmproxy/test/incluster"
	"github.com/rmproxy/rmproxy/test/injected"
	"github.com/rmproxy/rmproxy/test/kubelet"
	"github.com/rmproxy/rmproxy/test/suite"
)

const labeledClient = `apiVersion: v1
kind: Pod
metadata:
  name: manager
  labels: {` + injectLabel + `}
spec:
  serviceAccountName: client
  restartPolicy: Never
  containers:
    - name: manager
      image: manager
      securityContext: ` + restrictedContext + "\n"

func (r *injectRig) runClient(t *testing.T) *kubelet.Pod {
	t.Helper()
	manager := r.ns.ListPods(t)[0]
	kubelet.Start(t, r.ns, kubelet.None)
	pod := kubelet.RunPod(t, r.ns, &manager, injected.Images(t, "manager", incluster.Image))
	r.wantGuarded(t, pod, 1)
	return pod
}

func (r *injectRig) configure(t *testing.T, pod *kubelet.Pod, toml string) {
	t.Helper()
	if _, err := r.kubectl(t, "annotate", "--overwrite", "pod", "manager", "rmproxy/config="+toml); err != nil {
		t.Fatal(err)
	}
	pod.Sync(t)
}

func TestInjectClientByWebhook(t *testing.T) {
	r := newInjectRig(t, "client")
	// Neither these addresses nor the Secret, which this namespace lacks, may stop the sidecar.
	injected.StartWebhook(t, r.ns, "--secret=admin", "--config", suite.TempFile(t, `kubernetes.listen = "127.0.0.1:1"
admin = {listen = "127.0.0.1:2", token_file = "/etc/rmproxy/secrets/admin/token"}
breaker.budget = 7`))
	r.create(t, parsePod(t, labeledClient))
	pod := r.runClient(t)
	if got := sidecarOf(pod).Workload(t); got.BudgetLeft != 7 {
		t.Errorf("workload = %+v, want the webhook's budget of 7", got)
	}

	r.configure(t, pod, "breaker.budget = 9")
	await.For(t, "the annotation's new budget", soon, func() bool { return sidecarOf(pod).Workload(t).BudgetLeft == 9 })

	// A new sidecar has the old one's CA and counts, and starts even on a bad file.
	r.configure(t, pod, "breaker.budget = ")
	sidecarOf(pod).Stop(t)
	pod.Start(t, "rmproxy")
	awaitLogged(t, sidecarOf(pod), 1, "bad configuration: the proxy only observes until it is mended")
	pod.Container("manager").Signal(incluster.More)
	r.wantGuarded(t, pod, 2)
	r.configure(t, pod, "breaker.budget = 3")
	awaitLogged(t, sidecarOf(pod), 1, "configuration reloaded")
	sidecarOf(pod).Stop(t)
}

func TestInjectClientByCommandAsOrdinarySidecar(t *testing.T) {
	r := newInjectRig(t, "client")
	injected.StartWebhook(t, r.ns) // which must leave the pod as it is
	path := injectFile(t, labeledClient, "--sidecar=ordinary")
	if _, err := r.kubectl(t, "apply", "-f", path); err != nil {
		t.Fatal(err)
	}
	pod := r.runClient(t)

	pod.Container("manager").Terminate()
	pod.ReportExit(t, "manager")
	if code, err := pod.Container("rmproxy").Wait(time.Minute); code != 0 || err != nil {
		t.Errorf("once its manager had ended, the sidecar ended with code %d: %v", code, err)
	}
}

func TestInjectWebhookRefusesNoPod(t *testing.T) {
	r := newInjectRig(t, "client")
	webhook := injected.StartWebhook(t, r.ns)
	for name, test := range map[string]struct {
		change   func(*corev1.Pod)
		sidecars int
		note     string
	}{
		"no label": {func(p *corev1.Pod) { p.Labels = nil }, 0, ""},
		"no token": {func(p *corev1.Pod) { p.Spec.AutomountServiceAccountToken = new(false) }, 0, "no service account token"},
		"bad TOML": {func(p *corev1.Pod) { p.Annotations = map[string]string{"rmproxy/config": "\nrat = 1"} }, 0, "TOML:2: rat"},
		"Spark in client mode": {
			func(p *corev1.Pod) { p.Annotations = map[string]string{"rmproxy/manager": "spark"} }, 1, "--master k8s://http://127.0.0.1:7470",
		},
		"resources for the whole pod": {func(p *corev1.Pod) {
			p.Spec.Resources = parsePod(t, "spec: {resources: {limits: {cpu: 10m, memory: 10Mi}}}").Spec.Resources
		}, 1, ""},
	} {
		pod := parsePod(t, labeledClient)
		test.change(pod)
		got := r.create(t, pod, metav1.DryRunAll)
		if note := got.Annotations["rmproxy/note"]; injected.Count(got) != test.sidecars || !strings.Contains(note, test.note) {
			t.Errorf("%s: %d sidecars and the note %q, want %d and %q", name, injected.Count(got), note, test.sidecars, test.note)
		}
	}

	webhook.Stop(t)
	if got := r.create(t, parsePod(t, labeledClient)); injected.Count(got) != 0 {
		t.Errorf("with the webhook down, the pod is %+v", got)
	}
}

func TestInjectedKindsAreAccepted(t *testing.T) {
	r := newInjectRig(t, "client")
	const pod = `{metadata: {labels: {app: a}}, spec: {restartPolicy: POLICY, containers: [{name: a, image: a, securityContext: ` + restrictedContext + `}]}}`
	always, never := strings.Replace(pod, "POLICY", "Always", 1), strings.Replace(pod, "POLICY", "Never", 1)
	objects := []string{
		`v1, kind: PodTemplate, template: ` + always,
		`v1, kind: ReplicationController, spec: {template: ` + always + `}`,
		`batch/v1, kind: Job, spec: {template: ` + never + `}`,
		`batch/v1, kind: CronJob, spec: {schedule: "@daily", jobTemplate: {spec: {template: ` + never + `}}}`,
	}
	for _, kind := range []string{"Deployment", "StatefulSet", "DaemonSet", "ReplicaSet"} {
		objects = append(objects, `apps/v1, kind: `+kind+`, spec: {selector: {matchLabels: {app: a}}, template: `+always+`}`)
	}
	var file strings.Builder
	for _, object := range objects {
		file.WriteString("---\n{metadata: {name: a}, apiVersion: " + object + "}\n")
	}
	for _, form := range []string{"native", "ordinary"} {
		path := injectFile(t, file.String(), "--sidecar", form, "--secret=a.b", "--config", suite.TempFile(t, "mode = 'observe'\r\n"))
		out, err := r.kubectl(t, "create", "--dry-run=server", "--warnings-as-errors", "--output=yaml", "-f", path)
		if got := strings.Count(out, "image: "+injected.Image); err != nil || got != len(objects) {
			t.Errorf("%s: %d of %d objects were accepted with a sidecar: %v", form, got, len(objects), err)
		}
	}
}
