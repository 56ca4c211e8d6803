package manager

import (
	"regexp"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/rmproxy/rmproxy/internal/admission"
)

// airflowTaskRunner is the module that an executor's pod runs. Its arguments are one task's names and token.
const airflowTaskRunner = "airflow.sdk.execution_time.execute_workload"

// registryDown tells a registry that does not serve from one that lacks the image.
var registryDown = regexp.MustCompile(
	`(?i)pull.*(internal server error|bad gateway|unavailable|too ?many ?requests|rate limit|timeout|deadline exceeded|connection re|no such host)`)

func airflow(pod *corev1.Pod) Traits {
	traits := Traits{Profile: admission.TaskRunner}
	switch labels := pod.Labels; {
	case labels["kubernetes_pod_operator"] != "": // 120 s to be scheduled
		traits.Fragile, traits.HidesTimeout, traits.Patience = true, true, 100*time.Second
		traits.Slots = 16 // a Celery worker's worker_concurrency
	case labels["airflow-worker"] != "": // the executor: 600 s in the queue
		traits.Fragile, traits.Serial, traits.Patience = true, true, 8*time.Minute
		traits.Slots = 32 // a scheduler's parallelism
		if labels["task_id"] != "" {
			traits.Task = strings.Join([]string{labels["dag_id"], labels["run_id"], labels["task_id"], labels["map_index"], labels["try_number"]}, "/")
		}
	}
	return traits
}

// WorthWaiting is how far into an outage with this cause the pods of a manager with Slots are
// held. A registry comes back by itself. Anything else may never be mended, and other work needs the slots.
func WorthWaiting(cause string) time.Duration {
	if registryDown.MatchString(cause) {
		return 8 * time.Minute
	}
	return 2 * time.Minute
}
