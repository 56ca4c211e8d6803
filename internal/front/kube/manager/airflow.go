package manager

import (
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/rmproxy/rmproxy/internal/admission"
)

// airflowTaskRunner is the module that an executor's pod runs. Its arguments are one task's names and token.
const airflowTaskRunner = "airflow.sdk.execution_time.execute_workload"

// airflowOperatorLabel is on the pods of KubernetesPodOperator, and on those of KubernetesJobOperator's Jobs.
const airflowOperatorLabel = "kubernetes_pod_operator"

func airflow(pod *corev1.Pod) Traits {
	traits, labels := Traits{Profile: admission.TaskRunner}, pod.Labels
	run := labels["dag_id"] + "/" + labels["run_id"]
	switch {
	case labels[airflowOperatorLabel] != "": // 120 s to be scheduled
		traits.Fragile, traits.HidesTimeout, traits.Patience = true, true, 100*time.Second
		traits.Pools = []Pool{{Name: "max_active_tasks/" + run, Size: 16}, {Name: "worker_concurrency", Size: 16}}
	case labels["airflow-worker"] != "": // the executor: 600 s in the queue
		traits.Fragile, traits.Serial, traits.Patience = true, true, 8*time.Minute
		traits.Pools = []Pool{{Name: "max_active_tasks/" + run, Size: 16, Exact: true}, {Name: "parallelism", Size: 32, Exact: true}}
		if labels["task_id"] != "" {
			traits.Task = strings.Join([]string{run, labels["task_id"], labels["map_index"], labels["try_number"]}, "/")
		}
	}
	return traits
}
