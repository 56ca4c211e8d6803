package mesos

import (
	"cmp"
	"fmt"
	"slices"

	"github.com/rmproxy/rmproxy/internal/admission"
	"github.com/rmproxy/rmproxy/internal/admission/blame"
	"github.com/rmproxy/rmproxy/internal/front"
)

const (
	sourceMaster = "SOURCE_MASTER"
	either       = blame.Template | blame.Node
)

// A reason is one of TaskStatus.Reason. One with no suspects says nothing of the task's start.
type reason struct {
	number      uint64
	name, label string
	suspects    blame.Scope
}

var reasons = []reason{
	{1, "REASON_EXECUTOR_TERMINATED", "ExecutorTerminated", either},
	{4, "REASON_GC_ERROR", "GCError", blame.Node},
	{8, "REASON_CONTAINER_LIMITATION_MEMORY", "OOMKilled", either},
	{14, "REASON_TASK_INVALID", "TaskInvalid", blame.Template},
	{15, "REASON_TASK_UNAUTHORIZED", "TaskUnauthorized", blame.Template},
	{19, "REASON_CONTAINER_LIMITATION", "ContainerLimitation", either},
	{20, "REASON_CONTAINER_LIMITATION_DISK", "DiskLimitation", either},
	{21, "REASON_CONTAINER_LAUNCH_FAILED", "ContainerLaunchFailed", either},
	{22, "REASON_CONTAINER_UPDATE_FAILED", "ContainerUpdateFailed", either},
	{23, "REASON_EXECUTOR_REGISTRATION_TIMEOUT", "ExecutorRegistrationTimeout", either},
	{25, "REASON_TASK_GROUP_INVALID", "TaskGroupInvalid", blame.Template},
	{26, "REASON_TASK_GROUP_UNAUTHORIZED", "TaskGroupUnauthorized", blame.Template},
	{number: 12, name: "REASON_AGENT_RESTARTED"},
	{number: 17, name: "REASON_CONTAINER_PREEMPTED"},
	{number: 24, name: "REASON_EXECUTOR_REREGISTRATION_TIMEOUT"},
	{number: 33, name: "REASON_MAX_COMPLETION_TIME_REACHED"},
	{number: 34, name: "REASON_AGENT_DRAINING"},
}

func reasonNumbered(number uint64) string {
	if i := slices.IndexFunc(reasons, func(r reason) bool { return r.number == number }); i >= 0 {
		return reasons[i].name
	}
	return ""
}

func reasonNamed(name string) reason {
	if i := slices.IndexFunc(reasons, func(r reason) bool { return r.name == name }); i >= 0 {
		return reasons[i]
	}
	return reason{label: "TaskFailed", suspects: either}
}

var phrases = slices.Concat(front.Phrasebook{
	front.Say(`Failed to fetch`, "a file that it needs could not be fetched"),
	front.Say(`(?i)docker.* pull|Failed to (get|pull) (the )?(image|manifest)|Unexpected HTTP response .* (manifest|blob)`, "its image could not be pulled"),
	front.Say(`exited with status (\d{1,3})\b`, "exit status $1"),
	front.Say(`terminated with signal (Killed|Terminated|Aborted|Segmentation fault)`, "ended by the signal $1"),
	front.Say(`Memory limit exceeded`, "it passed its memory limit"),
	front.Say(`No space left on device`, "no space is left on the agent's disk"),
	front.Say(`(?i)Failed to (chown|get user|getpwnam)|No such user`, "its user is unknown on the agent"),
	front.Say(`is more than available`, "it uses more than was offered"),
	front.Say(`duplicate ID`, "its id is in use"),
}, front.Network)

// news says what an update means for a task's start, if anything.
func (t *task) news(status taskStatus) (admission.Event, bool) {
	reason, unhealthy := reasonNamed(status.Reason), status.Healthy != nil && !*status.Healthy
	cause := func(label, gist string) blame.Cause {
		cause := front.Cause(label, gist, status.Message)
		if cause.Suspects, cause.BeforeLaunch = reason.suspects, !t.hasRun; t.agent != "" && reason.suspects&blame.Node != 0 {
			cause.Text = fmt.Sprintf("%s (agent %s)", cause.Text, t.agent)
		}
		return cause
	}
	failure := func(label string) (admission.Event, bool) {
		return admission.Event{Phase: admission.Failed, Cause: cause(label, cmp.Or(phrases.Gist(status.Message), "the task ended as "+status.State))}, true
	}
	switch status.State {
	case "TASK_RUNNING":
		return admission.Event{Phase: admission.Running, Unready: unhealthy}, true
	case "TASK_FINISHED":
		return admission.Event{Phase: admission.Succeeded}, true
	case "TASK_ERROR":
		reason.suspects = blame.Template
		return failure(cmp.Or(reason.label, "TaskFailed"))
	case "TASK_FAILED", "TASK_LOST", "TASK_DROPPED", "TASK_GONE":
		// The master speaks for an offer that went stale, an agent that went away, or a task that it no longer knows.
		// It says TASK_FAILED only in repeating an agent's word, when the framework reconciles.
		if reason.suspects != 0 && (status.Source != sourceMaster || status.State == "TASK_FAILED") {
			return failure(reason.label)
		}
	case "TASK_KILLED":
		if unhealthy {
			return admission.Event{Phase: admission.Failed, Cause: cause("Unhealthy", "it failed its health check")}, true
		}
		if reason.suspects != 0 {
			return admission.Event{Phase: admission.GivenUp, Cause: cause("KilledBeforeReady", "its framework killed it, and launched another")}, true
		}
	case "TASK_UNREACHABLE", "TASK_GONE_BY_OPERATOR", "TASK_UNKNOWN":
	default:
		return admission.Event{}, false
	}
	return admission.Event{Phase: admission.Gone}, true
}
