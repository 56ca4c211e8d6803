package simulation

import (
	"fmt"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

// An attempt is one pod of a task, in either run.
type attempt struct {
	task *task
	try  int
}

// admitLocked is the quota. Like a real one it counts parked pods, and not those that have ended.
//
// Which pod gets room that comes free is luck, and a loser may sit out a fault. So a task that
// a failure can cost, and that lost such a race directly, loses it through the proxy too.
func (w *world) admitLocked(pod *corev1.Pod) *apierrors.StatusError {
	q, used, at := w.quotas[pod.Namespace], w.livePods[pod.Namespace], w.attemptOfLocked(pod)
	losesRace := w.direct != nil && w.now() < w.direct.heldUntil[at]
	if !losesRace && (!q.covers(w.now()) || used < q.pods) {
		return nil
	}
	if w.direct == nil && !at.task.bearsAll() {
		w.heldUntil[at] = w.now()
	}
	if r := w.carrying; r != nil && len(pod.Spec.SchedulingGates) == 0 && pod.Spec.Affinity == nil { // the proxy sends any other again
		w.noteRefusalLocked(r)
	}
	w.hitLocked(quota, pod.Name)
	return apierrors.NewForbidden(corev1.Resource("pods"), pod.Name,
		fmt.Errorf("exceeded quota: compute, requested: pods=1, used: pods=%d, limited: pods=%d", max(used, q.pods), q.pods))
}

// attemptOfLocked is the zero one for a dry run.
func (w *world) attemptOfLocked(pod *corev1.Pod) attempt {
	if owner := metav1.GetControllerOfNoCopy(pod); owner != nil {
		job := w.objects[string(owner.UID)]
		return attempt{job.task, len(job.pods)}
	}
	if r := w.carrying; r != nil {
		return attempt{r.task, r.try}
	}
	return attempt{}
}
