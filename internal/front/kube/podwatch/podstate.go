package podwatch

import (
	"cmp"
	"slices"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/rmproxy/rmproxy/internal/admission"
	"github.com/rmproxy/rmproxy/internal/front"
	"github.com/rmproxy/rmproxy/internal/front/kube/batch"
	"github.com/rmproxy/rmproxy/internal/front/kube/explain"
)

// secondPullRetry is when a kubelet has tried a pull twice more. Its pauses then grow past those between probes.
const secondPullRetry = 31 * time.Second

// Gate is the scheduling gate of a parked pod.
const Gate = batch.Mark

// Gated reports whether the pod has that gate.
func Gated(pod *corev1.Pod) bool {
	return slices.Contains(pod.Spec.SchedulingGates, corev1.PodSchedulingGate{Name: Gate})
}

var (
	// stuckReasons mean that the kubelet has given up for now, or can never succeed.
	stuckReasons = []string{
		"ImagePullBackOff", "InvalidImageName", "ErrImageNeverPull", "CreateContainerConfigError", "CrashLoopBackOff",
	}
	// falteringReasons are errors that the kubelet's next try often cures.
	falteringReasons = []string{
		"ErrImagePull", "ImageInspectError", "RegistryUnavailable", "SignatureValidationFailed",
		"CreateContainerError", "RunContainerError", "PreCreateHookError", "PreStartHookError", "PostStartHookError",
	}
	// disruptionReasons say what DisruptionTarget does, from kubelets and controllers that do not set it.
	disruptionReasons = []string{"Terminated", "Shutdown", "Preempting", "NodeLost"}
	// neverRanReasons are exits of a container whose process was never started.
	neverRanReasons = []string{"StartError", "ContainerCannotRun"}
)

// judgePod reads a pod's state. late says that it may have been so for a while.
func judgePod(pod *corev1.Pod, deleted, late bool) admission.Event {
	switch {
	case disrupted(pod):
		return admission.Event{Phase: admission.Gone}
	case deleted || pod.DeletionTimestamp != nil:
		return judgeDeleted(pod, late)
	default:
		return judgeState(pod, late)
	}
}

// judgeDeleted reads the state in which a manager gave a pod up. Where the news is late, what
// has ended in the pod may have been ended by the deletion.
func judgeDeleted(pod *corev1.Pod, late bool) admission.Event {
	work, event := workOf(pod), judgeState(pod, late)
	if endedWell(work) && !late && pod.Status.Reason == "" {
		return succeeded(work, late)
	}
	if work.State.Running != nil && !late {
		// Some managers replace a pod as soon as any container of it ends.
		if helper, ok := judgeContainers(pod, late, func(c corev1.ContainerStatus) bool { return c.Name != work.Name && c.State.Running == nil }); ok {
			return helper
		}
	}
	_, isSpark := pod.Labels["spark-app-selector"]
	switch {
	case event.Phase == admission.Faltering, event.Phase == admission.Stuck && work.State.Waiting != nil && !late:
		return admission.Event{Phase: admission.Stuck, Cause: event.Cause}
	case isSpark: // it deletes what is surplus, and never what is slow
	case event.Phase == admission.Placed:
		return admission.Event{Phase: admission.GivenUp, Cause: causeOf(pod, front.Cause("NeverRan", "deleted and replaced before it ran: "+event.Cause.Reason, ""))}
	case event.Phase == admission.Running && event.Unready:
		return admission.Event{Phase: admission.GivenUp, Cause: causeOf(pod, front.Cause("NeverReady", "deleted and replaced before it was ready", ""))}
	}
	return admission.Event{Phase: admission.Gone}
}

func succeeded(work corev1.ContainerStatus, late bool) admission.Event {
	ran := ranFor(work.State.Terminated)
	return admission.Event{Phase: admission.Succeeded, Ran: ran, Late: late && ran > 0}
}

func judgeState(pod *corev1.Pod, late bool) admission.Event {
	status, work := &pod.Status, workOf(pod)
	failed := status.Phase == corev1.PodFailed
	// A helper counts for as long as it keeps the pod from starting.
	counts := func(c corev1.ContainerStatus) bool { return c.Name == work.Name || !hasStarted(work) || !hasStarted(c) }
	switch {
	case status.Phase == corev1.PodSucceeded, failed && endedWell(work) && (status.Reason == "" || finishedInTime(pod, work)):
		return succeeded(work, late)
	case Gated(pod) && !failed && pod.Spec.NodeName == "":
		return admission.Event{Phase: admission.Gated}
	case failed && status.Reason != "":
		// The kubelet's own doing: it rejected the pod, or ended it at a limit.
		event, _ := judgeContainers(pod, late, counts)
		if event.Phase != admission.Crashed {
			event.Phase = admission.Failed
		}
		event.Cause = causeOfEnd(pod)
		return event
	}

	if event, ok := judgeContainers(pod, late, counts); ok {
		if failed && event.Phase == admission.Stuck {
			event.Phase = admission.Failed
		}
		return event
	}
	switch scheduled := condition(pod, corev1.PodScheduled); {
	case failed:
		return admission.Event{Phase: admission.Failed, Cause: causeOf(pod, explain.Pod(pod))}
	case status.Phase == corev1.PodRunning &&
		!slices.ContainsFunc(status.ContainerStatuses, func(c corev1.ContainerStatus) bool { return c.State.Waiting != nil && counts(c) }):
		return admission.Event{Phase: admission.Running, Unready: unready(pod, work)}
	case pod.Spec.NodeName != "" || scheduled.Status == corev1.ConditionTrue:
		return judgeDelay(pod)
	case scheduled.Reason == corev1.PodReasonSchedulingGated && len(pod.Spec.SchedulingGates) == 0:
		return admission.Event{Phase: admission.Accepted} // no scheduler has looked at it since
	case scheduled.Status == corev1.ConditionFalse:
		return admission.Event{Phase: admission.Queued}
	case len(status.ContainerStatuses)+len(status.InitContainerStatuses) > 0:
		return judgeDelay(pod)
	default:
		return admission.Event{Phase: admission.Accepted}
	}
}

// disrupted reports whether the cluster, not the workload, has ended the pod.
func disrupted(pod *corev1.Pod) bool {
	status := &pod.Status
	// Before Kubernetes 1.26 only the message tells node pressure from a pod's own limit.
	nodePressure := status.Reason == "Evicted" && strings.HasPrefix(status.Message, "The node ")
	lost := slices.ContainsFunc(status.ContainerStatuses, func(c corev1.ContainerStatus) bool {
		return c.State.Terminated != nil && c.State.Terminated.Reason == "ContainerStatusUnknown"
	})
	return condition(pod, corev1.DisruptionTarget).Status == corev1.ConditionTrue ||
		slices.Contains(disruptionReasons, status.Reason) || status.Phase == corev1.PodUnknown || nodePressure || lost && status.Reason == ""
}

// judgeContainers finds a container that counts, and has failed or is stuck.
func judgeContainers(pod *corev1.Pod, late bool, counts func(corev1.ContainerStatus) bool) (admission.Event, bool) {
	for i, c := range slices.Concat(pod.Status.InitContainerStatuses, pod.Status.ContainerStatuses) {
		isInit := i < len(pod.Status.InitContainerStatuses)
		stuck := c.State.Waiting != nil && slices.Contains(stuckReasons, c.State.Waiting.Reason)
		exit := cmp.Or(c.State.Terminated, c.LastTerminationState.Terminated)
		// An init container's exit is history once it has passed, and a sidecar's is routine.
		badExit := exit != nil && exit.ExitCode != 0 && exit.Reason != "ContainerStatusUnknown" &&
			(!isInit || c.State.Terminated != nil && !isSidecar(pod, c.Name))
		if !stuck && !badExit || !counts(c) {
			continue
		}

		event := admission.Event{Phase: admission.Stuck}
		if stuck {
			event.Cause = causeOf(pod, explain.Waiting(pod, c))
			if c.State.Waiting.Reason == "ImagePullBackOff" {
				event.RetriesFor = secondPullRetry
			}
		} else {
			event.Cause = causeOf(pod, explain.Exit(c.Name, exit))
		}

		switch {
		case isInit:
		case exit == nil:
			if c.State.Waiting.Reason == "CrashLoopBackOff" {
				event.Phase = admission.Crashed
			}
		case !slices.Contains(neverRanReasons, exit.Reason):
			event.Phase = admission.Crashed
			if !exit.StartedAt.IsZero() && !exit.FinishedAt.IsZero() {
				event.Ran = ranFor(exit)
				event.Late = late && c.RestartCount == 0 // after a restart, the times are not of the first run
			}
		case c.State.Running != nil:
			continue // it could not start, and now has
		}
		return event, true
	}
	return admission.Event{}, false
}

// judgeDelay says why a pod that has a node is not running yet.
func judgeDelay(pod *corev1.Pod) admission.Event {
	var reason string
	for _, c := range slices.Concat(pod.Status.InitContainerStatuses, pod.Status.ContainerStatuses) {
		waiting := c.State.Waiting
		if waiting != nil && slices.Contains(falteringReasons, waiting.Reason) {
			return admission.Event{Phase: admission.Faltering, Cause: causeOf(pod, explain.Waiting(pod, c))}
		}
		if waiting != nil && reason == "" {
			reason = waiting.Reason
		}
	}
	return admission.Event{Phase: admission.Placed, Cause: causeOf(pod, explain.Delay(reason))}
}

// unready leaves out a pod that is so only because of a helper. A container with no probe is ready as soon as it runs.
func unready(pod *corev1.Pod, work corev1.ContainerStatus) bool {
	return condition(pod, corev1.PodReady).Status == corev1.ConditionFalse && !work.Ready
}

func isOver(pod *corev1.Pod) bool {
	return pod.DeletionTimestamp != nil || pod.Status.Phase == corev1.PodFailed || pod.Status.Phase == corev1.PodSucceeded
}

func isSidecar(pod *corev1.Pod, name string) bool {
	return slices.ContainsFunc(pod.Spec.InitContainers, func(c corev1.Container) bool {
		return c.Name == name && c.RestartPolicy != nil && *c.RestartPolicy == corev1.ContainerRestartPolicyAlways
	})
}

// condition returns the zero condition if the pod has none of that type.
func condition(pod *corev1.Pod, kind corev1.PodConditionType) corev1.PodCondition {
	for _, c := range pod.Status.Conditions {
		if c.Type == kind {
			return c
		}
	}
	return corev1.PodCondition{}
}
