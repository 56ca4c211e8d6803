package podwatch

import (
	"maps"
	"time"

	"k8s.io/apimachinery/pkg/types"
)

// endedFor outlasts a look-up and a replay.
const endedFor = 2 * time.Minute

// ended are the pods that have been counted, each with the time of its end. A look-up or a
// replay may show one again, and no other start may take it.
type ended map[types.UID]time.Time

func (e ended) has(uid types.UID) bool { return !e[uid].IsZero() }

func (e *ended) add(uid types.UID) {
	if *e == nil {
		*e = ended{}
	}
	(*e)[uid] = time.Now()
}

func (e *ended) forgetBefore(then time.Time) {
	if maps.DeleteFunc(*e, func(_ types.UID, at time.Time) bool { return at.Before(then) }); len(*e) == 0 {
		*e = nil // a map never shrinks
	}
}
