package kube

import (
	"cmp"
	"slices"
	"sync"

	corev1 "k8s.io/api/core/v1"

	"github.com/rmproxy/rmproxy/internal/admission"
	"github.com/rmproxy/rmproxy/internal/front/kube/manager"
)

// freeSlotShare is the part of a manager's slots that parked pods must leave free. The manager
// asks for no pod while all are taken, so the proxy would never learn that healthy work waits.
const freeSlotShare = 4

// slots follows the tasks of managers that run only so many at once, whatever their workloads.
type slots struct {
	// byNamespace is for a proxy that serves many managers.
	byNamespace bool

	mu    sync.Mutex
	pools map[poolKey]*slotPool
}

type poolKey struct {
	namespace string
	size      int // by the manager's default
}

type slotPool struct {
	tasks []slotted // oldest first
	// mostTaken shows that the manager has more slots than its default.
	mostTaken int
}

type slotted struct {
	task  string
	start *admission.Start // of its latest pod
}

// take notes a stored pod, and lets the newest parked ones go until enough slots are free or about to be.
func (s *slots) take(pod *corev1.Pod, traits manager.Traits, start *admission.Start) {
	if traits.Slots == 0 {
		return
	}
	key, task := poolKey{size: traits.Slots}, cmp.Or(traits.Task, string(pod.UID))
	if s.byNamespace {
		key.namespace = pod.Namespace
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	pool := cmp.Or(s.pools[key], &slotPool{})
	s.pools[key] = pool
	pool.tasks = slices.DeleteFunc(pool.tasks, func(t slotted) bool { return t.task == task || t.start.Over() })
	pool.tasks = append(pool.tasks, slotted{task, start})

	var held []*admission.Start
	taken := 0
	for _, t := range slices.Backward(pool.tasks) {
		prospect := t.start.Prospect()
		if prospect != admission.Doomed {
			taken++
		}
		if prospect == admission.Held {
			held = append(held, t.start)
		}
	}
	pool.mostTaken = max(pool.mostTaken, taken)
	size := max(key.size, pool.mostTaken)
	excess := taken - (size - size/freeSlotShare)
	for _, start := range held[:min(max(excess, 0), len(held))] {
		start.Hurry()
	}
}
