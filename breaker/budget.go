package breaker

// uncharged stands for the resets at which a failure was charged, if it was not.
const uncharged = -1

// Waive says whether the failure that is reported next wasted no start, and so is left out of the
// budget. It still counts as failed. Waive(false) charges a failure that was left out.
func (t *Trial) Waive(waived bool) {
	b := t.breaker
	b.mu.Lock()
	defer b.mu.Unlock()
	switch {
	case !t.failed:
		t.waived = waived
	case t.waived && !waived:
		t.waived = false
		t.chargeLocked()
		b.announceLocked(b.lastFailure)
	}
}

func (t *Trial) chargeLocked() {
	b := t.breaker
	if t.chargedAt = uncharged; !t.waived {
		t.chargedAt = b.resets
		b.spent++
		b.exhausted = b.exhausted || b.overBudgetLocked()
	}
}
