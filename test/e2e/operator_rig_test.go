package e2e

import (
	"fmt"
	"maps"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"

	"github.com/rmproxy/rmproxy/test/await"
	"github.com/rmproxy/rmproxy/test/cluster"
	"github.com/rmproxy/rmproxy/test/compare"
	"github.com/rmproxy/rmproxy/test/injected"
	"github.com/rmproxy/rmproxy/test/jvm"
	"github.com/rmproxy/rmproxy/test/kubelet"
	"github.com/rmproxy/rmproxy/test/process"
	"github.com/rmproxy/rmproxy/test/suite"
)

const operatedWorkers = 4

// namespacePerSide is for an operator, which serves all sides at once.
func namespacePerSide(t *testing.T) (map[compare.Side]*cluster.Namespace, []*cluster.Namespace) {
	t.Helper()
	bySide := map[compare.Side]*cluster.Namespace{}
	for _, side := range compare.Sides {
		bySide[side] = cluster.NewNamespace(t)
	}
	return bySide, slices.Collect(maps.Values(bySide))
}

// submitAsGuided goes both of a guide's ways: the label under the stock account, and `rmproxy inject` under ours.
func submitAsGuided(t *testing.T, side compare.Side, ns *cluster.Namespace, stock, ours string, object func(account, labels string) string, flags ...string) {
	t.Helper()
	switch side {
	case compare.Direct:
		ns.Apply(t, suite.TempFile(t, object(stock, "")))
	case compare.StockRole:
		injected.StartWebhook(t, ns)
		ns.Apply(t, suite.TempFile(t, object(stock, injectLabel)))
	case compare.OurRole:
		ns.Apply(t, "../../deploy/roles/"+ours+".yaml", injectFile(t, object(ours, ""), flags...))
	}
}

// An operatedPool is the workers of a manager that an operator has started. One boot serves all cases:
// each begins as workers are deleted, and the manager replaces them.
type operatedPool struct {
	ns      *cluster.Namespace
	nodes   *kubelet.Kubelet
	workers string // their selector
	request string // what the manager logs as it asks for some
	// outageStarts is how many fail in the outage: enough to open the breaker.
	outageStarts int

	side    compare.Side
	manager *process.Process
	pod     *kubelet.Pod
}

func (p *operatedPool) boot(t *testing.T, side compare.Side, manager *corev1.Pod, image kubelet.Image) {
	t.Helper()
	if guarded := side != compare.Direct; (injected.Count(manager) == 1) != guarded {
		t.Fatalf("the manager has %d sidecars: %+v", injected.Count(manager), manager)
	}
	main := manager.Spec.Containers[slices.IndexFunc(manager.Spec.Containers, func(c corev1.Container) bool { return c.Image != injected.Image })]
	p.side = side
	p.nodes = kubelet.StartPool(t, p.ns, kubelet.Pool{StartTime: compare.StartTime}, kubelet.None)
	p.pod = kubelet.RunJVMPod(t, p.ns, manager, injected.Images(t, main.Image, image), func() bool { return len(p.list(t, "")) > 0 })
	p.manager = p.pod.Container(main.Name)
	await.For(t, "the first workers", 2*time.Minute, func() bool { return len(p.running(t)) == operatedWorkers })
	jvm.InTurn(func() {}) // nothing is timed while another side boots
}

func (p *operatedPool) list(t *testing.T, fields string) (names []string) {
	t.Helper()
	pods, err := p.ns.Pods().List(t.Context(), metav1.ListOptions{LabelSelector: p.workers, FieldSelector: fields})
	if err != nil {
		t.Fatal(err)
	}
	for _, pod := range pods.Items {
		if pod.DeletionTimestamp == nil {
			names = append(names, pod.Name)
		}
	}
	return names
}

func (p *operatedPool) running(t *testing.T) []string {
	t.Helper()
	return p.list(t, "status.phase=Running")
}

// lose deletes the workers, and returns as the manager asks for others.
func (p *operatedPool) lose(t *testing.T) {
	t.Helper()
	requests := strings.Count(p.manager.Log(), p.request)
	for _, name := range p.running(t) {
		if err := p.ns.Pods().Delete(t.Context(), name, metav1.DeleteOptions{}); err != nil {
			t.Fatal(err)
		}
	}
	await.For(t, "the manager to ask for workers", time.Minute, func() bool { return strings.Count(p.manager.Log(), p.request) > requests })
}

// refill has a task for each worker. The first so many to run are healthy.
func (p *operatedPool) refill(t *testing.T, name string, healthy int) (tasks []compare.Task) {
	t.Helper()
	began := time.Now()
	for i := range operatedWorkers {
		ran := await.Within(3*time.Minute, func() bool { return len(p.running(t)) > i })
		tasks = append(tasks, compare.Task{Name: fmt.Sprint(name, i), Failed: !ran, Healthy: i < healthy, Took: time.Since(began)})
	}
	t.Logf("measured: %s: %s: all workers ran after %.1f s; %d starts were wasted so far", t.Name(), name, time.Since(began).Seconds(), p.nodes.Wasted())
	if compare.Failed(tasks) > 0 {
		t.Fatalf("%s: only %v run", name, p.running(t))
	}
	return tasks
}

// crash is a fault for the workers that are broken, and none for the manager.
func (p *operatedPool) crash(t *testing.T, isBroken func(*corev1.Pod) bool) {
	t.Helper()
	selector, err := labels.Parse(p.workers)
	if err != nil {
		t.Fatal(err)
	}
	p.nodes.SetFaultByPod(func(pod *corev1.Pod) kubelet.Fault {
		if selector.Matches(labels.Set(pod.Labels)) && isBroken(pod) {
			return kubelet.Crash
		}
		return kubelet.None
	})
}

// goThroughFaults runs the cases that end well, and then begins the one that is never mended.
func (p *operatedPool) goThroughFaults(t *testing.T) []compare.Task {
	t.Helper()
	p.lose(t)
	tasks := p.refill(t, "healthy", operatedWorkers)

	var (
		choose sync.Once
		broken string
	)
	p.crash(t, func(pod *corev1.Pod) bool {
		choose.Do(func() { broken = pod.Name })
		return pod.Name == broken
	})
	p.lose(t)
	tasks = append(tasks, p.refill(t, "one-broken", operatedWorkers-1)...)

	time.Sleep(time.Minute) // breaker.window, in which the good starts would outweigh the outage
	all := func(*corev1.Pod) bool { return true }
	wasted := p.nodes.Wasted()
	p.crash(t, all)
	p.lose(t)
	await.For(t, "the workers to crash", 2*time.Minute, func() bool { return p.nodes.Wasted() >= wasted+p.outageStarts })
	p.nodes.SetFault(kubelet.None)
	p.wantParked(t)
	tasks = append(tasks, p.refill(t, "outage", 0)...)
	time.Sleep(compare.StartTime) // so that the next fault is a new one

	p.crash(t, all)
	p.lose(t)
	return tasks
}

// wantParked checks that a guarded side's workers go through the sidecar, and that it holds some.
func (p *operatedPool) wantParked(t *testing.T) {
	t.Helper()
	if p.side != compare.Direct {
		await.For(t, "the sidecar to park a worker", 2*time.Minute, func() bool { return sidecarOf(p.pod).Workload(t).Parked > 0 })
	}
}

// podMaximum leaves the sidecar less than it would like beside each manager of the tests of amounts.
const podMaximum = `{apiVersion: v1, kind: LimitRange, metadata: {name: pods}, spec: {limits: [{type: Pod, max: {cpu: 2, memory: 2Gi}}]}}`

// submitUnderMaximum injects an object in a file with that LimitRange, and applies both.
func submitUnderMaximum(t *testing.T, ns *cluster.Namespace, object string, flags ...string) {
	t.Helper()
	ns.Apply(t, injectFile(t, podMaximum+"\n---\n"+object, flags...))
}

// wantFilled is true only if injection has foreseen the amounts that the operator gave the manager.
func wantFilled(t *testing.T, pod *corev1.Pod) {
	t.Helper()
	var cpu, memory resource.Quantity
	for _, c := range slices.Concat(pod.Spec.InitContainers, pod.Spec.Containers) {
		cpu.Add(*c.Resources.Limits.Cpu())
		memory.Add(*c.Resources.Limits.Memory())
	}
	if injected.Count(pod) != 1 || cpu.MilliValue() != 2000 || memory.Value() != 2<<30 {
		t.Errorf("%s has %d sidecars and limits of %v and %v in all, want one that takes what the manager leaves", pod.Name, injected.Count(pod), &cpu, &memory)
	}
}

func eventsIn(t *testing.T, ns *cluster.Namespace, kind string) (said string) {
	t.Helper()
	events, err := ns.Core.Events(ns.Name).List(t.Context(), metav1.ListOptions{FieldSelector: "involvedObject.kind=" + kind})
	if err != nil {
		t.Fatal(err)
	}
	for _, event := range events.Items {
		said += event.Reason + ": " + event.Message + "\n"
	}
	return said
}
