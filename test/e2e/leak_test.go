package e2e

import (
	"encoding/json"
	"fmt"
	"net/http"
	"os"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/rmproxy/rmproxy/test/await"
	"github.com/rmproxy/rmproxy/test/cluster"
	"github.com/rmproxy/rmproxy/test/jaeger"
	"github.com/rmproxy/rmproxy/test/kubelet"
	"github.com/rmproxy/rmproxy/test/leak"
)

func secretPod(name string) *corev1.Pod {
	pod := workerPod(name)
	pod.Annotations = map[string]string{"note": leak.Mark}
	c := &pod.Spec.Containers[0]
	c.Image, c.Command, c.Args = leak.Images[0], []string{leak.Mark}, leak.Secrets[:len(leak.Secrets)-1]
	c.Env = []corev1.EnvVar{{Name: "PASSWORD", Value: leak.Mark}}
	return pod
}

// The property tests of the fronts try many more texts. This one has the real server's, and the real outlets.
func TestNoSecretLeavesTheProxy(t *testing.T) {
	t.Parallel()
	for name, test := range map[string]struct {
		fail  func(*testing.T, *rig, *corev1.Pod)
		cause string
	}{
		"webhook": {func(t *testing.T, r *rig, _ *corev1.Pod) {
			t.Helper()
			r.ns.AddWebhook(t, func() cluster.Verdict { return cluster.Quote })
			await.For(t, "the webhook to apply", soon, func() bool { return dryRun(t, r.ns) != nil })
		}, "400 Bad Request: the webhook " + cluster.WebhookName + " denied the request"},
		"validation": {func(_ *testing.T, _ *rig, pod *corev1.Pod) { pod.Spec.Hostname = "--" + leak.Mark }, "Invalid: spec.hostname must be an RFC 1123 label"},
		"pull": {func(t *testing.T, r *rig, _ *corev1.Pod) {
			t.Helper()
			kubelet.Start(t, r.ns, kubelet.ImagePull)
		}, "ImagePullBackOff: cannot pull the image of container worker: the registry is unavailable"},
		"log": {func(t *testing.T, r *rig, _ *corev1.Pod) {
			t.Helper()
			kubelet.Start(t, r.ns, kubelet.Crash).ServeLogs(t, r.ns, func(string) string { return "password=" + leak.Mark })
		}, "Error: container worker exited with code 1"},
	} {
		t.Run(name, func(t *testing.T) {
			if name != "webhook" {
				long(t)
			}
			t.Parallel()
			traces := jaeger.Start(t)
			file, keepState := newStateFile(t)
			r := newInspectingRig(t, fmt.Sprintf("breaker = {failures = 1, hold = false, cooldown = '10m', max_cooldown = '10m'}\ntracing.endpoint = %q\n%s", traces.Endpoint, keepState))
			pod := secretPod("first")
			test.fail(t, r, pod)
			r.create(t.Context(), pod)
			await.For(t, "a trusted reader to be shown the secret", soon, func() bool {
				shown := causeShown(t, r)
				return strings.Contains(shown.Detail+shown.LogTail, leak.Mark)
			})

			var marks string
			if pod.Name = "second"; name == "pull" || name == "log" {
				marks = r.create(t.Context(), pod).pod(t).Annotations["rmproxy/parked-because"]
			}
			pod.Name, pod.Spec.NodeName = "third", "node-7"
			refusal := r.create(t.Context(), pod)
			if refusal.code != http.StatusTooManyRequests {
				t.Fatalf("answer = %v, want 429", refusal)
			}
			outlets := map[string]string{"a refusal": refusal.String(), "an Event": awaitOwnEvents(t, r)}
			leak.Find(t, map[string]string{
				"a parked pod's marks": marks, "the metrics": r.proxy.Page(t, "/metrics"),
				"a stranger's status": operate(t, 0, "status", "--json", "--admin", ingress(t, r).URL),
			})
			r.proxy.Stop(t)
			state, err := os.ReadFile(file)
			if err != nil {
				t.Fatal(err)
			}
			outlets["the log"], outlets["the state file"] = r.proxy.Log(), string(state)
			_, outlets["the traces"] = traces.Spans(t, "rmproxy")
			leak.Find(t, outlets)
			for outlet, text := range outlets {
				if !strings.Contains(text, test.cause) {
					t.Errorf("%s does not say %q: %.2000s", outlet, test.cause, text)
				}
			}
		})
	}
}

// awaitOwnEvents returns the proxy's Events, which for pods with no owner must be on their namespace and not on them.
func awaitOwnEvents(t *testing.T, r *rig) string {
	t.Helper()
	var events []corev1.Event
	await.For(t, "an Event", soon, func() bool {
		list, err := r.ns.Core.Events(r.ns.Name).List(t.Context(), metav1.ListOptions{FieldSelector: "source=rmproxy"})
		if err != nil {
			t.Fatal(err)
		}
		events = list.Items
		return len(events) > 0
	})
	if on := events[0].InvolvedObject; on.Kind != "Namespace" || on.Name != r.ns.Name {
		t.Errorf("the Event is on %+v", on)
	}
	text, _ := json.Marshal(events)
	return string(text)
}
