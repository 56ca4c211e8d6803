package e2e

import (
	"encoding/json"
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	rbacv1 "k8s.io/api/rbac/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/rmproxy/rmproxy/test/await"
	"github.com/rmproxy/rmproxy/test/cluster"
	"github.com/rmproxy/rmproxy/test/kubelet"
	"github.com/rmproxy/rmproxy/test/rmproxy"
)

// inspectingRules are a manager's, and those that deploy/roles adds.
var inspectingRules = slices.Concat(cluster.ManagerRules, []rbacv1.PolicyRule{
	{APIGroups: []string{""}, Resources: []string{"events"}, Verbs: []string{"create", "list"}},
	{APIGroups: []string{""}, Resources: []string{"pods/log"}, Verbs: []string{"get"}},
})

func newInspectingRig(t *testing.T, config string) *rig {
	t.Helper()
	ns := cluster.NewNamespace(t)
	return startRig(t, ns, rmproxy.Kubernetes{Upstream: ns.URL, Token: ns.NewAccount(t, "proxy", inspectingRules), Config: config})
}

// A shownCause is what a trusted reader is told of a workload's last failure.
type shownCause struct {
	LastFailure string `json:"last_failure"`
	Detail      string `json:"detail"`
	LogTail     string `json:"log_tail"`
	Hint        string `json:"hint"`
}

func causeShown(t *testing.T, r *rig) shownCause {
	t.Helper()
	var list struct{ Workloads []shownCause }
	if err := json.Unmarshal([]byte(r.proxy.Page(t, "/api/v1/workloads")), &list); err != nil {
		t.Fatal(err)
	}
	return append(list.Workloads, shownCause{})[0]
}

func stackTrace(pod string) string {
	return strings.Repeat("INFO starting\n", 1000) + "Exception in " + pod + "\n\tat Main.main\nCaused by: \x1b[2Jno checkpoint\n"
}

func TestCauseHasTheLastLinesOfTheLog(t *testing.T) {
	t.Parallel()
	r := newInspectingRig(t, "")
	kubelet.Start(t, r.ns, kubelet.Crash).ServeLogs(t, r.ns, stackTrace)
	r.mustCreate(t, "worker-0")
	await.For(t, "the log", soon, func() bool { return causeShown(t, r).LogTail != "" })

	said := operate(t, 0, "status", "--admin", r.proxy.AdminURL, r.ns.Name+"/job")
	const end = "  Exception in worker-0\n      at Main.main\n  Caused by: \\u001b[2Jno checkpoint\n"
	if !strings.Contains(said, "Last lines of pod worker-0, container worker:\n") || !strings.HasSuffix(said, end) || strings.Count(said, "INFO") != 37 {
		t.Errorf("rmproxy status says:\n%s", said)
	}
}

func TestCauseNamesTheRightThatWouldShowTheLog(t *testing.T) {
	t.Parallel()
	r := newRig(t, "")
	kubelet.Start(t, r.ns, kubelet.Crash).ServeLogs(t, r.ns, stackTrace)
	r.mustCreate(t, "worker-0")
	await.For(t, "the hint", soon, func() bool {
		return strings.Contains(causeShown(t, r).Hint, "get pods/log in the namespace "+r.ns.Name)
	})
	if got := causeShown(t, r); got.LogTail != "" || !strings.Contains(got.LastFailure, "exited with code 1") {
		t.Errorf("got %+v", got)
	}
}

// Flink deletes a TaskManager as soon as it hears of its end, and Spark within a second.
func TestCauseHasTheLogOfAWorkerThatItsManagerDeletes(t *testing.T) {
	long(t)
	t.Parallel()
	for name, newManager := range map[string]newManager{"flink": newFlink, "spark": newSpark} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			r := newInspectingRig(t, "")
			kubelet.Start(t, r.ns, kubelet.Crash).ServeLogs(t, r.ns, stackTrace)
			newManager(t, r.ns, outageWorkers).Start(t, r.proxy.URL)
			await.For(t, "a cool-down", 3*time.Minute, func() bool { return len(r.proxy.StateChanges()) > 0 })
			took := await.For(t, "the log", 30*time.Second, func() bool { return strings.HasSuffix(causeShown(t, r).LogTail, "no checkpoint") })
			t.Logf("measured: the log was there %.1f s after the cool-down began, with %d failed starts", took.Seconds(), r.proxy.Workload(t).Failed)
		})
	}
}

func TestCauseOfAPodThatStaysInContainerCreating(t *testing.T) {
	long(t)
	t.Parallel()
	const workers = 5
	for fault, want := range map[kubelet.Fault]struct {
		within time.Duration
		cause  string
	}{
		kubelet.MissingSecret: {55 * time.Second, "FailedMount: volume keys: the Secret tls is not found (node "},
		kubelet.NoAddress:     {85 * time.Second, "FailedCreatePodSandBox: no IP address is free (node "},
	} {
		t.Run(string(fault), func(t *testing.T) {
			t.Parallel()
			r := newInspectingRig(t, "")
			node := kubelet.Start(t, r.ns, fault)
			for i := range workers {
				r.mustCreate(t, fmt.Sprint("worker-", i))
			}
			took := awaitOutcomes(t, r.proxy.Proxy, want.within, 0, workers)
			t.Logf("measured: %d starts counted as failed after %.0f s", workers, took.Seconds())
			await.For(t, "a cool-down", soon, func() bool { return len(r.proxy.StateChanges()) > 0 })
			if wantOpened(t, r.proxy.Proxy, want.cause); causeShown(t, r).Detail == "" {
				t.Error("the Event's own words are not shown")
			}
			node.SetFault(kubelet.None)
			awaitOutcomes(t, r.proxy.Proxy, 90*time.Second, workers, 0)
		})
	}
}

func TestCauseIsNotFoundInAMountThatOnlyRetries(t *testing.T) {
	long(t)
	t.Parallel()
	const workers = 8
	r := newInspectingRig(t, "")
	node := kubelet.StartPool(t, r.ns, kubelet.Pool{StartTime: 25 * time.Second}, kubelet.MissingSecret)
	for i := range workers {
		r.mustCreate(t, fmt.Sprint("worker-", i))
	}
	time.Sleep(20 * time.Second)
	node.SetFault(kubelet.None)
	awaitOutcomes(t, r.proxy.Proxy, 90*time.Second, workers, 0)
	if wantNoStateChange(t, r.proxy.Proxy); causeShown(t, r).LastFailure != "" || !strings.Contains(eventsIn(t, r.ns, "Pod"), "FailedMount") {
		t.Errorf("want failed mounts and no failed start, got %+v", causeShown(t, r))
	}
}

func TestCauseOfAStallNamesTheRightThatWouldShowItsEvent(t *testing.T) {
	long(t)
	t.Parallel()
	r := newRig(t, "breaker.start_timeout = '50s'")
	kubelet.Start(t, r.ns, kubelet.MissingSecret)
	r.mustCreate(t, "worker-0")
	awaitOutcomes(t, r.proxy.Proxy, 70*time.Second, 0, 1)
	if got := causeShown(t, r); !strings.HasPrefix(got.LastFailure, "StartTimeout") || !strings.Contains(got.Hint, "list events") {
		t.Errorf("got %+v", got)
	}
}

func TestCauseOfEachRefusalSaysWhatToMend(t *testing.T) {
	t.Parallel()
	r := newRig(t, "breaker.failures = 100")
	if _, err := r.ns.Core.LimitRanges(r.ns.Name).Create(t.Context(), &corev1.LimitRange{
		ObjectMeta: metav1.ObjectMeta{Name: "small"},
		Spec:       corev1.LimitRangeSpec{Limits: []corev1.LimitRangeItem{{Type: "Container", Max: corev1.ResourceList{"cpu": resource.MustParse("2")}}}},
	}, metav1.CreateOptions{}); err != nil {
		t.Fatal(err)
	}
	for want, edit := range map[string]func(*corev1.PodSpec){
		"Forbidden: the ServiceAccount absent is not found": func(s *corev1.PodSpec) { s.ServiceAccountName = "absent" },
		"Forbidden: the PriorityClass absent is not found":  func(s *corev1.PodSpec) { s.PriorityClassName = "absent" },
		"Forbidden: the RuntimeClass absent is not found":   func(s *corev1.PodSpec) { s.RuntimeClassName = new("absent") },
		"Invalid: spec.containers[0].image is required":     func(s *corev1.PodSpec) { s.Containers[0].Image = "" },
		"Forbidden: a LimitRange sets the maximum cpu of a Container at 2": func(s *corev1.PodSpec) {
			s.Containers[0].Resources.Limits = corev1.ResourceList{"cpu": resource.MustParse("3")}
		},
		"Invalid: spec.containers[0].resources.requests must be less than or equal to cpu limit": func(s *corev1.PodSpec) {
			s.Containers[0].Resources.Requests = corev1.ResourceList{"cpu": resource.MustParse("3")}
		},
	} {
		pod := workerPod("")
		pod.GenerateName = "worker-"
		edit(&pod.Spec)
		var said string
		if !await.Within(soon, func() bool { // the server reads a LimitRange from a cache
			got := r.create(t.Context(), pod)
			said = got.String()
			return causeShown(t, r).LastFailure == want
		}) {
			t.Errorf("got %q for %s, want %q", causeShown(t, r).LastFailure, said, want)
		}
	}
}
