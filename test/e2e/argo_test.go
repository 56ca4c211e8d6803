package e2e

import (
	"fmt"
	"strings"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/rmproxy/rmproxy/test/argo"
	"github.com/rmproxy/rmproxy/test/await"
	"github.com/rmproxy/rmproxy/test/cluster"
	"github.com/rmproxy/rmproxy/test/compare"
	"github.com/rmproxy/rmproxy/test/injected"
	"github.com/rmproxy/rmproxy/test/kubelet"
)

const (
	argoWave   = 6 // enough failures to open a breaker
	argoOutage = 60 * time.Second
)

// The image of each says what becomes of its pods. All name their command, or Argo would ask a registry for it.
const argoTemplates = `
	{name: pause, suspend: {duration: "20"}},
	{name: good, container: {image: good, command: [work]}},
	{name: crashing, container: {image: crashing, command: [work]}},
	{name: outage, container: {image: outage, command: [work]}},
	{name: missing, container: {image: missing, command: [work]}},
	{name: missing-in-time, timeout: 60s, container: {image: missing, command: [work]}},
	{name: invalid, container: {image: good, command: [work], resources: {requests: {cpu: 2}, limits: {cpu: 1}}}}`

// An argoCase is a workflow of steps that start at once, and of others that start after a pause, when a breaker may have opened.
type argoCase struct {
	name, settings string
	first, later   []string // templates, each for a wave of steps
	cause          string   // of those that are broken
}

var argoCases = []argoCase{
	{name: "healthy", first: []string{"good"}, later: []string{"good"}},
	{name: "outage", first: []string{"outage"}, later: []string{"outage", "outage"}},
	{name: "broken-among-healthy", first: []string{"crashing", "good"}, later: []string{"crashing", "good"}, cause: "Error (exit code 1)"},
	{name: "refused", first: []string{"invalid", "invalid", "good"}, later: []string{"good"}, cause: "must be less than or equal to cpu limit"},
	{
		name: "deadline", settings: "activeDeadlineSeconds: 100,",
		first: []string{"missing", "good"}, later: []string{"missing", "good"}, cause: "ImagePullBackOff",
	},
	{name: "timeout", first: []string{"missing-in-time"}, later: []string{"missing-in-time"}, cause: "ImagePullBackOff"},
}

func (c argoCase) spec() string {
	tasks := []string{"{name: pause, template: pause}"}
	for wave, templates := range [][]string{c.first, c.later} {
		for i, template := range templates {
			tasks = append(tasks, fmt.Sprintf(`{name: wave%d-%d, template: %s, withSequence: {count: "%d"}, dependencies: [%s]}`,
				wave, i, template, argoWave, strings.Repeat("pause", wave)))
		}
	}
	return fmt.Sprintf("%s entrypoint: main, templates: [{name: main, dag: {failFast: false, tasks: [%s]}}, %s]", c.settings, strings.Join(tasks, ", "), argoTemplates)
}

func TestArgo(t *testing.T) {
	long(t)
	argo.InstallCRDs(t, cluster.NewNamespace(t))
	bySide, wasted := map[compare.Side]*cluster.Namespace{}, map[compare.Side]*int{}
	for _, side := range compare.Sides { // beforehand, so that all sides meet the same load
		bySide[side], wasted[side] = startArgo(t, side), new(int)
	}
	compare.Run(t, func(t *testing.T, side compare.Side) []compare.Task {
		t.Helper()
		ns := bySide[side]
		nodes, mendedAt := kubelet.StartPool(t, ns, kubelet.Pool{StartTime: compare.StartTime}, kubelet.Finish), time.Now().Add(argoOutage)
		nodes.SetFaultByPod(func(pod *corev1.Pod) kubelet.Fault {
			switch image := pod.Spec.Containers[len(pod.Spec.Containers)-1].Image; {
			case image == "crashing":
				return kubelet.Crash
			case image == "missing", image == "outage" && time.Now().Before(mendedAt):
				return kubelet.ImagePull
			default:
				return kubelet.Finish
			}
		})
		tasks := runWorkflows(t, ns)
		*wasted[side] = nodes.Wasted()
		t.Logf("measured: %s: %d starts were wasted", t.Name(), nodes.Wasted())
		if said := eventsIn(t, ns, "Workflow"); strings.Contains(said, "CoolingDown") != (side != compare.Direct) {
			t.Errorf("want a cool-down in the workflows' Events only with the sidecar:\n%s", said)
		}
		return tasks
	})
	for _, side := range []compare.Side{compare.StockRole, compare.OurRole} {
		if *wasted[side] >= *wasted[compare.Direct] {
			t.Errorf("%s: %d starts were wasted, and %d direct", side, *wasted[side], *wasted[compare.Direct])
		}
	}
}

// startArgo gives the controller's pod the label, as the guide does.
func startArgo(t *testing.T, side compare.Side) *cluster.Namespace {
	t.Helper()
	ns := cluster.NewNamespace(t)
	pod, image := argo.Install(t, ns)
	if side != compare.Direct {
		injected.StartWebhook(t, ns)
		pod.Labels["rmproxy/inject"] = "true"
	}
	if ours := side.Rules(nil); ours != nil {
		ns.Grant(t, ns, argo.Account, ours)
	}
	kubelet.RunPod(t, ns, ns.AddPod(t, pod), injected.Images(t, pod.Spec.Containers[0].Image, image))
	argo.AwaitController(t, ns)
	return ns
}

// runWorkflows has a task for each step, timed to its container's end: the controller looks only every 10 s.
func runWorkflows(t *testing.T, ns *cluster.Namespace) (tasks []compare.Task) {
	t.Helper()
	for _, c := range argoCases {
		argo.Submit(t, ns, c.name, c.spec())
		time.Sleep(3 * time.Second) // All at once, they would wait for each other at Argo's own rate limit and for the processor.
	}
	said := map[string]string{} // Argo keeps only a step's last message
	await.For(t, "the workflows to end", 4*time.Minute, func() bool {
		time.Sleep(time.Second)
		ended := true
		for _, c := range argoCases {
			status := argo.StatusOf(t, ns, c.name)
			for id, node := range status.Nodes {
				if !strings.Contains(said[id], node.Message) {
					said[id] += node.Message + "\n"
				}
			}
			ended = ended && status.Ended()
		}
		return ended
	})
	for _, c := range argoCases {
		status, before := argo.StatusOf(t, ns, c.name), len(tasks)
		var last time.Time
		for id, node := range status.Nodes {
			if node.Type != "Pod" {
				continue
			}
			task := compare.Task{
				Name: c.name + "/" + node.DisplayName, Failed: node.Phase != "Succeeded", Healthy: node.TemplateName == "good",
				Took: node.FinishedAt.Sub(status.StartedAt), Said: said[id],
			}
			if !task.Healthy {
				task.Cause = c.cause
			}
			if node.FinishedAt.After(last) {
				last = node.FinishedAt
			}
			tasks = append(tasks, task)
		}
		if want := argoWave * (len(c.first) + len(c.later)); len(tasks)-before != want || (status.Phase == "Succeeded") != (c.cause == "") {
			t.Errorf("%s has %d steps, want %d; it ended as %s: %s", c.name, len(tasks)-before, want, status.Phase, status.Message)
		}
		t.Logf("measured: %s: %s: %s, with its last step after %v", t.Name(), c.name, status.Phase, last.Sub(status.StartedAt))
	}
	return tasks
}
