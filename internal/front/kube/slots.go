package kube

import (
	"cmp"
	"slices"
	"sync"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/cache"

	"github.com/rmproxy/rmproxy/internal/admission"
	"github.com/rmproxy/rmproxy/internal/front/kube/manager"
)

const (
	// freeSlotShare is the part of a pool that parked pods must leave free. A manager asks for
	// no pod while all slots are taken, so the proxy would never learn that healthy work waits.
	freeSlotShare = 4
	// sizeMemory is how long a pool is taken to be as large as it was seen to be.
	sizeMemory    = time.Hour
	maxGrownPools = 1000
)

// slots follows the tasks of managers that run only so many at once.
type slots struct {
	// byNamespace is for a proxy that serves many managers.
	byNamespace bool

	mu    sync.Mutex
	tasks []*slotted            // oldest first
	sizes *cache.LRUExpireCache // of the pools that have had more tasks than their default size
}

type slotted struct {
	task  string
	pools []manager.Pool
	start *admission.Start // of its latest pod
	// wasDoomed says that its task may have ended, even if the pod that was left behind now runs.
	wasDoomed bool
}

func newSlots(byNamespace bool) *slots {
	return &slots{byNamespace: byNamespace, sizes: cache.NewLRUExpireCache(maxGrownPools)}
}

// take notes a stored pod, and makes room in each of its pools.
func (s *slots) take(pod *corev1.Pod, traits manager.Traits, start *admission.Start) {
	if len(traits.Pools) == 0 {
		return
	}
	taker := &slotted{task: pod.Namespace + "/" + cmp.Or(traits.Task, string(pod.UID)), start: start}
	for _, pool := range traits.Pools {
		if s.byNamespace {
			pool.Name = pod.Namespace + "/" + pool.Name
		}
		taker.pools = append(taker.pools, pool)
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	s.tasks = append(slices.DeleteFunc(s.tasks, func(t *slotted) bool { return t.task == taker.task || t.start.Over() }), taker)
	for _, pool := range taker.pools {
		s.makeRoomLocked(pool)
	}
}

// makeRoomLocked lets the newest parked pods go, until enough slots are free or about to be.
func (s *slots) makeRoomLocked(pool manager.Pool) {
	var (
		held          []*slotted
		taken, surely int
	)
	for _, t := range slices.Backward(s.tasks) {
		if !slices.Contains(t.pools, pool) {
			continue
		}
		switch t.start.Prospect() {
		case admission.Doomed:
			t.wasDoomed = true
			continue
		case admission.Held:
			held = append(held, t)
		case admission.Sound:
		}
		if taken++; !t.wasDoomed {
			surely++
		}
	}
	size := s.sizeLocked(pool, surely)
	excess := taken - (size - size/freeSlotShare)
	for _, t := range held[:min(max(excess, 0), len(held))] {
		t.wasDoomed = true
		t.start.Hurry()
	}
}

func (s *slots) sizeLocked(pool manager.Pool, taken int) int {
	size := pool.Size
	if seen, ok := s.sizes.Get(pool); ok {
		size = seen.(int)
	}
	if pool.Exact && taken >= size {
		s.sizes.Add(pool, taken, sizeMemory)
		return taken
	}
	return size
}
