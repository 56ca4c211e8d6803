// Package manager knows a pod's maker by its labels, and what that maker can bear.
package manager

import (
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/rmproxy/rmproxy/internal/admission"
	"github.com/rmproxy/rmproxy/internal/front/kube/batch"
)

// Traits are a manager's at its own default settings.
type Traits struct {
	Profile admission.Profile
	// Serial says that one loop makes all its pods, and does nothing else while a create is under way.
	Serial bool
	// Pools are those in which each of its pods takes a slot, parked or not.
	Pools []Pool
	// Task is set if the manager asks once more for a pod that fails to start, and is the same for both.
	Task string
	// Fragile says that each refusal loses a task.
	Fragile bool
	// Patience is how long a pod may stay parked before the manager's own timeout is near; 0 is for ever.
	Patience time.Duration
	// HidesTimeout says that a task may have set a shorter timeout, which its pod does not show.
	HidesTimeout bool
	// Urgent says that it has no patience at all.
	Urgent bool
	// KillsOnConflict says that it repeats a create which it has given up on, and meets a 409 by deleting the pod.
	KillsOnConflict bool
	// CountsRefusals says that a create which fails is taken for a failed worker.
	CountsRefusals bool
}

// A Pool is a limit on the tasks that a manager runs at once.
type Pool struct {
	Name string
	Size int
	// Exact says that no pod outlives its slot, so that more pods than Size show a larger pool.
	Exact bool
}

// Of returns the traits of the manager that made a pod.
func Of(pod *corev1.Pod) Traits {
	has := func(label string) bool { return metav1.HasLabel(pod.ObjectMeta, label) }
	switch {
	case batch.IsStandIn(pod):
		return job(pod)
	case pod.Labels["type"] == "flink-native-kubernetes":
		return Traits{Profile: admission.Flink}
	case has("spark-app-selector"):
		return spark(pod)
	case has("workflows.argoproj.io/workflow"):
		return argo(pod)
	case has("dag_id"), has("airflow-worker"), has(airflowOperatorLabel):
		return airflow(pod)
	case has("hub.jupyter.org/username"):
		return kubeSpawner()
	case has("ray.io/node-type"), has("dask.org/component"), pod.Labels["component"] == "taskmanager":
		return Traits{Profile: admission.WorkerPool}
	default:
		return unknown(pod)
	}
}

// Due is when a parked pod must go, or the zero time.
func (t Traits) Due(pod *corev1.Pod) time.Time {
	if t.Urgent || t.Patience > 0 {
		return time.Now().Add(t.Patience - max(time.Since(pod.CreationTimestamp.Time), 0))
	}
	return time.Time{}
}
