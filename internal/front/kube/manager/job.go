package manager

import (
	"cmp"
	"math"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/rmproxy/rmproxy/internal/admission"
)

// A Job is a task, and its maker leaves the retries to the job controller.
func job(standIn *corev1.Pod) Traits {
	traits := Traits{Profile: admission.TaskRunner, Fragile: true}
	if standIn.Labels["dagster/run-id"] != "" && standIn.Labels["app.kubernetes.io/component"] == "run_worker" {
		traits.Patience = 2 * time.Minute // Dagster's run monitor gives a run 180 s to start
	}
	traits.Urgent = standIn.Labels[airflowOperatorLabel] != "" // it looks for the pod at once, and fails if there is none
	// A deadline does not run while a Job is suspended, and must still end one that is never mended.
	if seconds := standIn.Spec.ActiveDeadlineSeconds; seconds != nil && *seconds > 0 && *seconds <= math.MaxInt32 {
		deadline := time.Duration(*seconds) * time.Second
		traits.Patience = min(cmp.Or(traits.Patience, deadline), deadline)
	}
	return traits
}
