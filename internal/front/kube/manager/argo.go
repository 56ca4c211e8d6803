package manager

import (
	"cmp"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/rmproxy/rmproxy/internal/admission"
)

const argoDeadline = "ARGO_DEADLINE"

// argoShare is the part of a step's time that its pod may spend parked. Nothing on the pod says how much the work needs.
const argoShare = 4

// Argo outlives a refusal, but makes a workflow's pods one by one, so that all its steps wait for
// a create that is held. It would also retry for ever a step that the API server's own refusal ends.
func argo(pod *corev1.Pod) Traits {
	traits := Traits{Profile: admission.TaskRunner, Fragile: true}
	if allowed, limited := argoAllowance(pod); limited {
		traits.Patience, traits.Urgent = max(allowed/argoShare, 0), allowed <= 0
	}
	return traits
}

// argoAllowance is the time from the pod's create to the nearest deadline. A template's timeout shows
// in activeDeadlineSeconds, a retry's maxDuration in ARGO_DEADLINE, and the workflow's deadline in both.
func argoAllowance(pod *corev1.Pod) (allowed time.Duration, limited bool) {
	if seconds := pod.Spec.ActiveDeadlineSeconds; seconds != nil {
		allowed, limited = time.Duration(*seconds)*time.Second, true
	}
	for _, container := range pod.Spec.Containers {
		for _, variable := range container.Env {
			if variable.Name != argoDeadline {
				continue
			}
			if deadline, err := time.Parse(time.RFC3339, variable.Value); err == nil && !deadline.IsZero() {
				if left := deadline.Sub(cmp.Or(pod.CreationTimestamp.Time, time.Now())); !limited || left < allowed {
					allowed, limited = left, true
				}
			}
		}
	}
	return allowed, limited
}
