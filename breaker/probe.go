package breaker

import (
	"fmt"

	"github.com/sony/gobreaker/v2"
)

// probes counts the starts of one recovery.
type probes struct {
	places         int // that are free
	proven, failed int
}

func (t *Trial) isProbeLocked() bool {
	return t.round == t.breaker.round && t.breaker.phase == gobreaker.StateHalfOpen
}

func (t *Trial) freePlaceLocked() {
	if t.holdsPlace && t.isProbeLocked() {
		t.breaker.probes.places++
		t.breaker.hooks.Room()
	}
	t.holdsPlace = false
}

// timeProbeLocked follows a running probe to its proof, and on to StableAfter.
func (t *Trial) timeProbeLocked() {
	b := t.breaker
	if !t.isProbeLocked() || t.timer != nil {
		return
	}
	stableAfter, proofTime := b.config.StableAfter, b.outage.proofTime(b.config)
	b.afterLocked(&t.timer, proofTime, func() {
		if t.isProbeLocked() && !t.proven {
			t.proven, t.holdsPlace = true, false
			b.probes.proven++
			b.probes.places += 2
			b.hooks.Room()
		}
		b.afterLocked(&t.timer, stableAfter-proofTime, func() {
			if t.isProbeLocked() {
				b.closeLocked(fmt.Sprintf("a probe has lasted %v", stableAfter))
			}
		})
	})
}

// forgiveProbeLocked reports whether the recovery goes on after this probe's failure.
// Otherwise a busy job with one bad node would never get out of it. A proven probe is
// not forgiven, since its failure shows that the proof of the others was too short.
func (t *Trial) forgiveProbeLocked() bool {
	p := &t.breaker.probes
	p.failed++
	if t.proven || float64(p.failed) >= t.breaker.config.FailureRatio*float64(p.failed+p.proven) {
		return false
	}
	t.freePlaceLocked()
	return true
}
