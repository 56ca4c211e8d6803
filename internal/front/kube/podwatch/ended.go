package podwatch

import (
	"hash/maphash"
	"maps"
	"time"

	"k8s.io/apimachinery/pkg/types"
)

// endedFor outlasts a look-up and a replay.
const endedFor = 2 * time.Minute

// ended are the pods that have been counted, each with the time of its end. A look-up or a
// replay may show one again, and no other start may take it.
// It has no pointers, which would cost each collection time and keep pages of garbage from being returned.
type ended map[uint64]int64

func uidKey(uid types.UID) uint64 { return maphash.String(nameSeed, string(uid)) }

func (e ended) has(uid types.UID) bool { return e[uidKey(uid)] != 0 }

func (e *ended) add(uid types.UID) {
	if *e == nil {
		*e = ended{}
	}
	(*e)[uidKey(uid)] = time.Now().UnixNano()
}

func (e *ended) forgetBefore(then time.Time) {
	if maps.DeleteFunc(*e, func(_ uint64, at int64) bool { return at < then.UnixNano() }); len(*e) == 0 {
		*e = nil // a map never shrinks
	}
}
