package podwatch

import (
	"context"
	"io"
	"slices"
	"strconv"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/rmproxy/rmproxy/internal/admission"
)

const (
	logLines    = 40
	maxLogBytes = 4 << 10
	// maxLogRead is far more, since a kubelet that is given a limit cuts off the end, which matters most.
	maxLogRead = 256 << 10
	logTimeout = 5 * time.Second

	logsPerSecond, logBurst, maxLogReads = 2, 10, 4
)

var readLogs = right{"get", "pods/log", "the last lines of a crashed worker's log"}

// A logSource is the run of a container that has crashed. The zero one is none.
type logSource struct {
	namespace, pod, container string
	previous                  bool // it has been restarted, or waits for that
}

// logSourceOf finds the container that a cause is about.
func logSourceOf(pod *corev1.Pod, e admission.Event) logSource {
	if e.Phase != admission.Crashed && e.Phase != admission.Stuck && e.Phase != admission.Failed {
		return logSource{}
	}
	for _, c := range slices.Concat([]corev1.ContainerStatus{workOf(pod)}, pod.Status.InitContainerStatuses, pod.Status.ContainerStatuses) {
		exit, previous := c.State.Terminated, false
		if exit == nil {
			exit, previous = c.LastTerminationState.Terminated, true
		}
		if exit != nil && exit.ExitCode != 0 && exit.Reason != "ContainerStatusUnknown" && !slices.Contains(neverRanReasons, exit.Reason) {
			return logSource{pod.Namespace, pod.Name, c.Name, previous}
		}
	}
	return logSource{}
}

// fetchLog races the manager's delete, which nothing delays. If it loses, the next crash is another chance.
func (in *inspector) fetchLog(start *admission.Start, source logSource) {
	if !start.WantsLog() {
		return
	}
	if hint := in.hint(readLogs, source.namespace); hint != "" {
		start.AddLog(admission.Evidence{Hint: hint})
		return
	}
	if in.ctx.Err() != nil || !in.logPace.Allow() || !in.logReads.TryAcquire(1) {
		return
	}
	in.running.Go(func() {
		defer in.logReads.Release(1)
		tail, err := in.readLog(source)
		in.noteDenial(readLogs, source.namespace, err)
		if tail != "" {
			start.AddLog(admission.Evidence{LogTail: tail, LogOf: "pod " + source.pod + ", container " + source.container})
		} else if hint := in.hint(readLogs, source.namespace); hint != "" {
			start.AddLog(admission.Evidence{Hint: hint})
		}
	})
}

func (in *inspector) readLog(source logSource) (string, error) {
	ctx, cancel := context.WithTimeout(in.ctx, logTimeout)
	defer cancel()
	stream, err := in.client.In(source.namespace, in.client.REST.Get()).Name(source.pod).SubResource("log").
		Param("container", source.container).Param("previous", strconv.FormatBool(source.previous)).
		Param("tailLines", strconv.Itoa(logLines)).Param("limitBytes", strconv.Itoa(maxLogRead)).Stream(ctx)
	if err != nil {
		return "", err
	}
	defer func() { _ = stream.Close() }()
	read, err := io.ReadAll(io.LimitReader(stream, maxLogRead))
	return tailOf(string(read), err != nil || len(read) == maxLogRead), err
}

// tailOf keeps the end of what was read, and marks what is missing.
func tailOf(log string, endIsMissing bool) string {
	const mark = "[...]"
	// A kubelet answers so, with status 200, for a container that it has removed.
	if log = strings.TrimRight(log, " \r\n"); log == "" || strings.HasPrefix(log, "unable to retrieve container logs for ") {
		return ""
	}
	if endIsMissing {
		log += mark
	}
	if len(log) > maxLogBytes {
		log = mark + log[len(log)-maxLogBytes+len(mark):]
	}
	return strings.Clone(strings.ToValidUTF8(log, ""))
}
