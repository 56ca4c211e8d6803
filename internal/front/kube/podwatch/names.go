package podwatch

import (
	"hash/maphash"
	"maps"

	corev1 "k8s.io/api/core/v1"

	"github.com/rmproxy/rmproxy/internal/front/kube/batch"
)

const maxNames = 100_000

var nameSeed = maphash.MakeSeed()

// names are those of all the pods in a scope, followed or not, and of their Jobs.
type names struct {
	seen map[uint64]int // by hash, with the number of lists that had begun
	// lists have begun, and listed says that one has ended.
	lists  int
	listed bool
}

func nameKey(kind Kind, name string) uint64 { return maphash.String(nameSeed, name) + uint64(kind) }

func (n *names) note(pod *corev1.Pod, exists bool) {
	n.set(nameKey(Pod, pod.Name), exists)
	if job := batch.Owner(pod); job != nil {
		n.set(nameKey(Job, job.Name), exists)
	}
}

func (n *names) set(key uint64, exists bool) {
	if n.seen == nil {
		n.seen = map[uint64]int{}
	}
	if delete(n.seen, key); exists && len(n.seen) < maxNames {
		n.seen[key] = n.lists
	}
}

// endList forgets the names that the list has not shown.
func (n *names) endList() {
	n.listed = true
	maps.DeleteFunc(n.seen, func(_ uint64, lists int) bool { return lists < n.lists })
}

// MayHave says that it is worth asking the server whether the name is taken.
func (l *ledger) MayHave(kind Kind, name string) bool {
	l.mu.Lock()
	defer l.mu.Unlock()
	_, seen := l.names.seen[nameKey(kind, name)]
	return seen || !l.names.listed && !l.blind
}
