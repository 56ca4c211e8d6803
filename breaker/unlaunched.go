package breaker

import "time"

// promptRounds is what the two rounds of a recovery, its probe's and the others', take where news is prompt.
const promptRounds = 3 * time.Second

// Unlaunched is Aborted for a worker that is known never to have run. A probe that runs has then
// nothing to outlast. If the round that ended so was slow, the next cool-down makes up for two like it.
func (t *Trial) Unlaunched(cause string) {
	t.breaker.mu.Lock()
	t.lead = max(2*time.Since(t.admittedAt)-promptRounds, 0)
	t.breaker.mu.Unlock()
	t.Aborted(cause, 0)
}
