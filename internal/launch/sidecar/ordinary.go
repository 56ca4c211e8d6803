package sidecar

import (
	"context"
	"log/slog"
	"sync"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/wait"

	"github.com/rmproxy/rmproxy/internal/front/kube/explain"
	"github.com/rmproxy/rmproxy/internal/front/kube/podwatch"
	"github.com/rmproxy/rmproxy/internal/inject"
)

// This file does for an ordinary container what the kubelet does for a native sidecar.

const (
	podInterval = 5 * time.Second
	// linger lets a manager that got SIGTERM together with the proxy delete its workers.
	linger = 5 * time.Second
	// leaveAfter outlasts the postStart hook, whose failure would fail the pod.
	leaveAfter = 15 * time.Second
)

// outlastOthers returns a context that ends when the pod's other containers have, or a while
// after the signal. Without the first, a Job or a Spark driver would never finish.
func outlastOthers(signal context.Context, read readPod, log *slog.Logger) (context.Context, context.CancelFunc) {
	ctx, stop := context.WithCancel(context.WithoutCancel(signal))
	context.AfterFunc(signal, func() { time.AfterFunc(linger, stop) })
	var complain sync.Once
	go wait.PollUntilContextCancel(ctx, podInterval, false, func(ctx context.Context) (bool, error) { //nolint:errcheck // it fails only once ctx has ended
		pod, err := read(ctx)
		switch {
		case err != nil:
			complain.Do(func() {
				log.Warn("cannot read the pod, so the proxy may keep it from finishing", "cause", explain.Error(err))
			})
		case othersEnded(pod):
			log.Info("the pod's other containers have ended")
			stop()
		}
		return err == nil && pod.Spec.RestartPolicy == corev1.RestartPolicyAlways, nil
	})
	return ctx, stop
}

// othersEnded reports whether no other container runs or will run again.
func othersEnded(pod *corev1.Pod) bool {
	ended := 0
	for _, status := range pod.Status.ContainerStatuses {
		end, policy := status.State.Terminated, pod.Spec.RestartPolicy
		if status.Name != inject.ContainerName && end != nil &&
			(policy == corev1.RestartPolicyNever || policy == corev1.RestartPolicyOnFailure && end.ExitCode == 0) {
			ended++
		}
	}
	return ended == len(pod.Spec.Containers)-1
}

type readPod func(context.Context) (*corev1.Pod, error)

// podReader lists, because that is the right which the proxy has anyway.
func podReader(client podwatch.Client, namespace, name string) readPod {
	return func(ctx context.Context) (*corev1.Pod, error) {
		pod, _, err := client.Find(ctx, namespace, name)
		return pod, err
	}
}
