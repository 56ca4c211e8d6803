package kube

import (
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/rmproxy/rmproxy/internal/admission"
	"github.com/rmproxy/rmproxy/internal/front/kube/manager"
)

// dueOf is when a parked pod must go, or the zero time. It leaves the pod as long to find a node
// as its siblings have needed, since its manager's timeout covers that too.
func dueOf(pod *corev1.Pod, start *admission.Start) time.Time {
	traits, outlook := manager.Of(pod), start.Outlook()
	due := traits.Due(pod)
	if !due.IsZero() {
		due = due.Add(-outlook.Queueing)
	}
	if worth := traits.WorthWaiting(outlook.LastFailure); worth > 0 && !outlook.OutageBegan.IsZero() {
		if end := outlook.OutageBegan.Add(worth); due.IsZero() || end.Before(due) {
			return end
		}
	}
	return due
}
