package e2e

import (
	"fmt"
	"slices"
	"strings"
	"syscall"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	policyv1 "k8s.io/api/policy/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/watch"
	"k8s.io/client-go/kubernetes/scheme"

	"github.com/rmproxy/rmproxy/test/await"
	"github.com/rmproxy/rmproxy/test/helm"
	"github.com/rmproxy/rmproxy/test/kubelet"
	"github.com/rmproxy/rmproxy/test/rmproxy"
)

// A heldGateway has two pods, a paused job with a parked pod, and a job that has spent 2 of its budget of 7.
type heldGateway struct {
	*gatewayRig

	values          string
	first, standby  gatewayPod
	node            *kubelet.Kubelet
	paused, spender string
}

func newHeldGateway(t *testing.T, allNamespaces bool) *heldGateway {
	t.Helper()
	r := &heldGateway{gatewayRig: newGatewayRig(t)}
	r.paused, r.spender = r.jobs.Name+"/paused", r.jobs.Name+"/spender"
	r.values = fmt.Sprintf(`
webhook: {enabled: false}
config: |
  kubernetes.workload_labels = ["team"]
  breaker.budget = 7
gateway: {enabled: true, namespaces: [%s], allNamespaces: %t}
`, r.jobs.Name, allNamespaces)
	r.Apply(t, r.values)
	r.first = r.start(t)
	proxy := r.first.awaitCharge(t)
	r.standby = r.start(t)
	r.node = kubelet.StartByPod(t, r.jobs, func(pod *corev1.Pod) kubelet.Fault {
		return map[bool]kubelet.Fault{true: kubelet.Crash, false: kubelet.None}[pod.Labels["team"] == "spender"]
	})
	client := r.client(t, r.standby, r.host(), r.ca(t))
	for i, team := range []string{"spender", "spender", "paused", "paused"} {
		if i == 3 {
			await.For(t, "two failures", time.Minute, func() bool { return proxy.WorkloadNamed(t, r.spender).Failed == 2 })
			proxy.Operate(t, r.paused, "pause")
		}
		if err := r.create(t.Context(), client, team); err != nil {
			t.Fatal(err)
		}
	}
	return r
}

func (r *heldGateway) wantKept(t *testing.T, pod gatewayPod, when string) *rmproxy.Proxy {
	t.Helper()
	proxy := pod.awaitCharge(t)
	if paused, spender := proxy.WorkloadNamed(t, r.paused), proxy.WorkloadNamed(t, r.spender); paused.State != "paused" || spender.BudgetLeft != 5 {
		t.Fatalf("after %s: %+v and %+v, want the pause, and 5 of the budget", when, paused, spender)
	}
	await.For(t, "the parked pod to be found after "+when, soon, func() bool { return proxy.WorkloadNamed(t, r.paused).Parked == 1 })
	if parked := parkedPods(t, r.jobs); len(parked) != 1 {
		t.Fatalf("after %s, %d pods are parked, want 1", when, len(parked))
	}
	return proxy
}

// The test plays the controllers: a pod that is evicted or replaced gets SIGTERM, and a new one has empty volumes.
func TestHelmGatewayComesThroughADrainAndAnUpgrade(t *testing.T) {
	t.Parallel()
	r := newHeldGateway(t, false)
	deployment := r.Deployment(t, "gateway").Spec
	budget := helm.Get[policyv1.PodDisruptionBudget](t, r.Release, "/apis/policy/v1/namespaces/NS/poddisruptionbudgets/rmproxy-gateway").Spec
	if *deployment.Replicas != 2 || budget.MaxUnavailable.IntValue() != 1 ||
		!labels.SelectorFromSet(budget.Selector.MatchLabels).Matches(labels.Set(deployment.Template.Labels)) {
		t.Errorf("a drain could take every pod: %d replicas under %v", *deployment.Replicas, &budget)
	}
	if page := r.standby.proxy().Page(t, "/api/v1/workloads"); !strings.Contains(page, r.first.Name) {
		t.Errorf("the standby does not name the pod in charge: %s", page)
	}

	ca := r.ca(t)
	client := r.client(t, r.standby, r.host(), ca)
	pods, err := client.Get().Namespace(r.jobs.Name).Resource("pods").
		VersionedParams(&metav1.ListOptions{Watch: true, LabelSelector: "team=last"}, scheme.ParameterCodec).Watch(t.Context())
	if err != nil {
		t.Fatal(err)
	}
	defer pods.Stop()
	stop := r.keepCreating(t, client, "busy")
	await.For(t, "a stream of creates", soon, func() bool { return r.first.proxy().WorkloadNamed(t, r.jobs.Name+"/busy").Admitted >= 16 })
	r.first.proxy().Stop(t)
	proxy := r.wantKept(t, r.standby, "a drain")
	time.Sleep(time.Second)
	waits := stop()
	created, longest := len(waits), slices.Max(waits)
	if got := proxy.WorkloadNamed(t, r.jobs.Name+"/busy").Admitted; got != created {
		t.Errorf("%d of %d creates were admitted by a pod in charge", got, created)
	}
	t.Logf("measured: through a drain, none of %d creates failed, and the slowest took %.2f s", created, longest.Seconds())
	if err := r.create(t.Context(), client, "last"); err != nil {
		t.Fatal(err)
	}
	if event := <-pods.ResultChan(); event.Type != watch.Added {
		t.Errorf("a watch through the other pod did not outlast the drain: %v", event)
	}

	r.Apply(t, r.values+`image: {tag: "next"}`)
	upgraded := r.start(t)
	proxy.Stop(t)
	proxy = r.wantKept(t, upgraded, "an upgrade")
	if err := r.create(t.Context(), r.client(t, upgraded, r.host(), ca), "last"); err != nil {
		t.Errorf("after the upgrade, with the first CA: %v", err)
	}

	proxy.Stop(t)
	last := r.start(t)
	proxy = r.wantKept(t, last, "a time with no pod")
	r.Kubectl(t, "scale", "--namespace", r.Name, "deployment/rmproxy-gateway", "--replicas=0")
	proxy.Stop(t)
	if parked := parkedPods(t, r.jobs); len(parked) != 0 {
		t.Errorf("a gateway that was scaled to 0 left %d pods parked", len(parked))
	}
}

func TestHelmGatewayComesThroughACrashAndALostNode(t *testing.T) {
	long(t)
	t.Parallel()
	r := newHeldGateway(t, false)
	client := r.client(t, r.standby, r.host(), r.ca(t))
	r.first.Kill()
	r.first.Restart(t)
	r.wantKept(t, r.first, "a crash")

	// A node that is cut off says nothing, and may come back.
	r.first.Signal(syscall.SIGSTOP)
	began := time.Now()
	if err := client.Get().Namespace(r.jobs.Name).Resource("pods").Do(t.Context()).Error(); err != nil {
		t.Errorf("a list, with the pod in charge gone: %v", err)
	}
	if err := r.create(t.Context(), client, "busy"); err != nil || time.Since(began) > 10*time.Second {
		t.Errorf("a create, with the pod in charge gone: %v after %v", err, time.Since(began))
	}
	r.standby.awaitCharge(t)
	t.Logf("measured: the standby was in charge %.1f s after the other pod froze", time.Since(began).Seconds())
	proxy := r.wantKept(t, r.standby, "a lost node")

	proxy.Operate(t, r.spender, "pause")
	r.first.Signal(syscall.SIGCONT)
	awaitLogged(t, r.first.proxy(), 1, "handing over")
	proxy.Crash()
	awaitLogged(t, r.first.proxy(), 2, "this pod is in charge")
	proxy = r.wantKept(t, r.first, "its return")
	if got := proxy.WorkloadNamed(t, r.spender); got.State != "paused" {
		t.Errorf("the pod that came back has brought its old state: %+v", got)
	}
	proxy.Operate(t, r.paused, "resume")
	await.For(t, "the parked pod's release", soon, func() bool { return len(parkedPods(t, r.jobs)) == 0 })
	proxy.Stop(t)
}

// This runs alone, because such a gateway looks after the parked pods of every other test.
func TestHelmGatewayOfAllNamespacesStrandsNoPodWithoutItsState(t *testing.T) {
	long(t)
	r := newHeldGateway(t, true)
	r.standby.proxy().Stop(t)
	r.first.proxy().Stop(t)
	r.Kubectl(t, "patch", "--namespace", r.Name, "secret/rmproxy-gateway-state", "--patch", `{"stringData": {"state.json.gz": "damaged"}}`)
	if parked := parkedPods(t, r.jobs); len(parked) != 1 {
		t.Fatalf("%d pods are parked, want 1", len(parked))
	}
	proxy := r.start(t).awaitCharge(t)
	awaitLogged(t, proxy, 1, "the saved state is damaged: starting afresh")
	await.For(t, "the parked pod's release", soon, func() bool { return len(parkedPods(t, r.jobs)) == 0 })
	proxy.Stop(t)
}
