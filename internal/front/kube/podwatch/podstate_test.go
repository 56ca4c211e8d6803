package podwatch

import (
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/yaml"

	"github.com/rmproxy/rmproxy/internal/admission"
	"github.com/rmproxy/rmproxy/internal/admission/blame"
)

func TestJudgePod(t *testing.T) {
	const (
		onN1    = "spec: {nodeName: n1, initContainers: [{name: side, restartPolicy: Always}]}\n"
		running = "{name: main, state: {running: {}}}"
		times   = "startedAt: '2026-01-01T00:00:00Z', finishedAt: '2026-01-01T00:00:04Z'"
	)
	main := func(phase, state string) string {
		return "status: {phase: " + phase + ", containerStatuses: [{name: main, " + state + "}]}"
	}
	waiting := func(reason string) string { return "state: {waiting: {reason: " + reason + "}}" }
	suspecting := func(suspects blame.Scope) func(reason, text string) blame.Cause {
		return func(reason, text string) blame.Cause {
			return blame.Cause{Reason: reason, Text: text, Suspects: suspects}
		}
	}
	template, node, either := suspecting(blame.Template), suspecting(blame.Node), suspecting(blame.Template|blame.Node)
	pressed := node("Evicted", "Evicted: the node has DiskPressure (node n1)")
	pressed.Withdrawing = true
	type event = admission.Event
	for name, test := range map[string]struct {
		pod  string
		want event
	}{
		"new":           {"status: {phase: Pending}", event{Phase: admission.Accepted}},
		"unschedulable": {"status: {conditions: [{type: PodScheduled, status: 'False', reason: Unschedulable}]}", event{Phase: admission.Queued}},
		"creating":      {onN1 + main("Pending", waiting("ContainerCreating")), event{Phase: admission.Placed, Cause: either("ContainerCreating", "ContainerCreating (node n1)")}},
		"pull error":    {main("Pending", waiting("ErrImagePull, message: timeout")), event{Phase: admission.Faltering, Cause: either("ErrImagePull", "ErrImagePull: cannot pull the image of container main: timeout")}},
		"pull back-off": {
			onN1 + main("Pending", waiting("ImagePullBackOff, message: no such image")),
			event{Phase: admission.Stuck, Cause: either("ImagePullBackOff", "ImagePullBackOff: cannot pull the image of container main (node n1)"), RetriesFor: secondPullRetry},
		},
		"running":   {main("Running", "state: {running: {}}"), event{Phase: admission.Running}},
		"succeeded": {"status: {phase: Succeeded}", event{Phase: admission.Succeeded}},
		"only one of two running": {
			"status: {phase: Running, containerStatuses: [" + running + ", {" + waiting("ContainerCreating") + "}]}",
			event{Phase: admission.Placed, Cause: either("ContainerCreating", "ContainerCreating")},
		},
		"failed with no detail": {"status: {phase: Failed}", event{Phase: admission.Failed, Cause: either("Failed", "Failed")}},
		"out of memory": {
			main("Failed", "state: {terminated: {reason: OOMKilled, exitCode: 137, "+times+"}}"),
			event{Phase: admission.Crashed, Cause: either("OOMKilled", "OOMKilled: container main exited with code 137"), Ran: 4 * time.Second, Late: true},
		},
		"restarted between two sightings": {
			main("Running", "restartCount: 1, state: {running: {}}, lastState: {terminated: {exitCode: 1, "+times+"}}"),
			event{Phase: admission.Crashed, Cause: either("Error", "Error: container main exited with code 1"), Ran: 4 * time.Second},
		},
		"crash loop": {main("Running", waiting("CrashLoopBackOff")), event{Phase: admission.Crashed, Cause: either("CrashLoopBackOff", "CrashLoopBackOff: container main")}},
		"no such command": {
			main("Failed", "state: {terminated: {reason: StartError, exitCode: 128, message: executable file not found, finishedAt: '2026-01-01T00:00:04Z', startedAt: '1970-01-01T00:00:00Z'}}"),
			event{Phase: admission.Failed, Cause: either("StartError", "StartError: container main exited with code 128: its command is not found")},
		},
		"runs after a start error": {
			main("Running", "state: {running: {}}, lastState: {terminated: {reason: StartError, exitCode: 128}}"), event{Phase: admission.Running},
		},
		"init container will be retried": {
			"status: {phase: Pending, initContainerStatuses: [{name: init, state: {terminated: {exitCode: 2}}}]}",
			event{Phase: admission.Stuck, Cause: either("Error", "Error: container init exited with code 2")},
		},
		"init container passed at last": {
			"status: {phase: Running, initContainerStatuses: [{state: {terminated: {exitCode: 0}}, lastState: {terminated: {exitCode: 2}}}]}",
			event{Phase: admission.Running},
		},
		"sidecar stopped": {
			onN1 + "status: {phase: Running, initContainerStatuses: [{name: side, state: {terminated: {exitCode: 143}}}]}", event{Phase: admission.Running},
		},
		"rejected by its node": {
			onN1 + "status: {phase: Failed, reason: Evicted, message: 'Pod was rejected: The node had condition: [DiskPressure]'}",
			event{Phase: admission.Failed, Cause: pressed},
		},
		"no room on its node": {"status: {phase: Failed, reason: OutOfcpu}", event{Phase: admission.Failed, Cause: node("OutOfcpu", "OutOfcpu")}},
		"no image's name": {
			main("Pending", waiting("InvalidImageName")), event{Phase: admission.Stuck, Cause: template("InvalidImageName", "InvalidImageName: the image of container main has no valid name")},
		},
		"over its own storage limit": {
			"status: {phase: Failed, reason: Evicted, message: over, containerStatuses: [{state: {terminated: {reason: ContainerStatusUnknown}}}]}",
			event{Phase: admission.Failed, Cause: either("Evicted", "Evicted")},
		},
		"past its own deadline": {
			"status: {phase: Failed, reason: DeadlineExceeded, containerStatuses: [{state: {terminated: {exitCode: 143, " + times + "}}}]}",
			event{Phase: admission.Crashed, Cause: either("DeadlineExceeded", "DeadlineExceeded"), Ran: 4 * time.Second, Late: true},
		},
		"node pressure": {"status: {phase: Failed, reason: Evicted, message: 'The node was low on resource: memory'}", event{Phase: admission.Gone}},
		"preempted":     {"status: {phase: Failed, conditions: [{type: DisruptionTarget, status: 'True'}]}", event{Phase: admission.Gone}},
		"node lost":     {main("Failed", "state: {terminated: {reason: ContainerStatusUnknown, exitCode: 137}}"), event{Phase: admission.Gone}},
		"killed by its deletion": {
			"metadata: {deletionTimestamp: '2026-01-01T00:00:00Z'}\n" + main("Failed", "state: {terminated: {exitCode: 143}}"), event{Phase: admission.Gone},
		},
	} {
		pod := &corev1.Pod{}
		if err := yaml.UnmarshalStrict([]byte(test.pod), pod); err != nil {
			t.Fatalf("%s: %v", name, err)
		}
		got := judgePod(pod, false, true)
		if got.Cause.Detail = ""; got != test.want {
			t.Errorf("%s:\n got %+v\nwant %+v", name, got, test.want)
		}
	}
}
