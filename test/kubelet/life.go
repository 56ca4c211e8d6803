package kubelet

import (
	"context"
	"fmt"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

const (
	sandboxTime     = 200 * time.Millisecond
	finishAfter     = 2 * time.Second
	crashLaterAfter = 3 * time.Second
	syncDelay       = 2 * time.Second // from ErrImagePull to ImagePullBackOff
	firstBackOff    = 10 * time.Second
	maxBackOff      = 5 * time.Minute

	exitCrashed    = 1
	exitKilled     = 137
	exitTerminated = 143
)

var registryErrors = map[Fault]string{ImagePull: "503 Service Unavailable", MissingImage: "not found"}

// life takes one pod from binding to removal.
type life struct {
	kubelet *Kubelet
	pod     *corev1.Pod
	deleted <-chan struct{} // also closed when the test ends

	bound   metav1.Time
	started metav1.Time
	fault   Fault // that it started under
	wasted  bool
}

func (l *life) play(ctx context.Context) {
	l.bound = metav1.Now()
	if rejected, ok := rejections[l.kubelet.currentFault(l.pod)]; ok {
		l.waste()
		l.reportStatus(ctx, rejected)
	} else if fault, ok := l.prepare(ctx); ok {
		l.started, l.fault = metav1.Now(), fault
		l.report(ctx, l.terminated(l.run(ctx, fault)))
	}
	<-l.deleted
	// A graceful deletion lasts until the kubelet confirms it.
	l.check(ctx, l.kubelet.pods.Delete(ctx, l.pod.Name, metav1.DeleteOptions{
		GracePeriodSeconds: new(int64),
		Preconditions:      metav1.NewUIDPreconditions(string(l.pod.UID)),
	}))
}

func (l *life) waste() {
	if !l.wasted {
		l.wasted = true
		l.kubelet.tally.addWasted()
	}
}

// prepare waits until the container can start, and returns the fault that it
// starts under. It returns false if the pod is deleted first.
func (l *life) prepare(ctx context.Context) (Fault, bool) {
	image := l.pod.Spec.Containers[0].Image
	backOff := firstBackOff
	l.report(ctx, waiting("ContainerCreating", ""))
	for l.sleep(sandboxTime) {
		switch fault := l.kubelet.currentFault(l.pod); fault {
		case Stall:
		case MissingSecret, NoAddress:
			l.failToCreate(ctx, fault)
		case ImagePull, MissingImage:
			pullError := fmt.Sprintf("failed to pull and unpack image %q: %s", image, registryErrors[fault])
			l.waste()
			l.warn(ctx, "Failed", pullError)
			l.report(ctx, waiting("ErrImagePull", pullError))
			if l.sleep(syncDelay) {
				l.report(ctx, waiting("ImagePullBackOff", fmt.Sprintf("Back-off pulling image %q: ErrImagePull: %s", image, pullError)))
				l.sleep(backOff - syncDelay)
			}
			backOff = min(2*backOff, maxBackOff)
		case None, Finish, Reject, Pressure, NeverReady, KilledHelper, Crash, CrashLater:
			// A pod that is being pulled keeps the status of its last failure, as with a real kubelet.
			stillWanted := l.sleep(l.kubelet.startTime - sandboxTime)
			return l.kubelet.currentFault(l.pod), stillWanted
		}
	}
	return None, false
}

// run returns the container's exit code.
func (l *life) run(ctx context.Context, fault Fault) int {
	if fault == Crash || fault == CrashLater || fault == NeverReady {
		l.waste()
	}
	if fault == Crash {
		return exitCrashed
	}
	l.report(ctx, corev1.ContainerState{Running: &corev1.ContainerStateRunning{StartedAt: l.started}})
	if fault == CrashLater {
		if l.sleep(crashLaterAfter) {
			return exitCrashed
		}
		return exitTerminated
	}
	if fault == NeverReady {
		<-l.deleted
		return exitTerminated
	}
	if fault == Finish || fault == KilledHelper {
		if l.sleep(finishAfter) {
			return 0
		}
		return exitTerminated
	}

	l.kubelet.tally.addHealthy(l.bound.Time)
	defer l.kubelet.tally.removeHealthy()
	if l.kubelet.launch != nil {
		return l.runProcess()
	}
	if l.kubelet.work != nil {
		return l.kubelet.work(l.pod, l.sleep)
	}
	<-l.deleted
	return exitTerminated
}

// sleep returns false if the pod is deleted meanwhile.
func (l *life) sleep(d time.Duration) bool {
	select {
	case <-time.After(d):
		return true
	case <-l.deleted:
		return false
	}
}

// check fails the test, unless the error only means that the pod has gone or
// that another has its name.
func (l *life) check(ctx context.Context, err error) {
	gone := apierrors.IsNotFound(err) || apierrors.IsConflict(err) ||
		apierrors.IsInvalid(err) && causedByUID(err)
	if err != nil && !gone && ctx.Err() == nil {
		l.kubelet.tb.Errorf("kubelet: pod %s: %v", l.pod.Name, err)
	}
}

func causedByUID(err error) bool {
	cause, ok := apierrors.StatusCause(err, metav1.CauseTypeFieldValueInvalid)
	return ok && cause.Field == "metadata.uid"
}
