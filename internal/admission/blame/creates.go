package blame

import (
	"maps"
	"sync"
	"time"

	"github.com/sony/gobreaker/v2"
)

const (
	// DryRunPause is the least time from one try at a server that refuses to the next.
	DryRunPause    = 1500 * time.Millisecond
	maxDryRunPause = time.Minute
	// redialPause is the same for a server that cannot be reached.
	redialPause = 100 * time.Millisecond
	// witnessFor is how long a refusal speaks against its namespace and its server.
	witnessFor = time.Minute
)

// A Place is where a workload's creates go.
type Place struct{ Server, Namespace, Workload string }

// A refuser is a workload's template, a namespace or a server that may be why creates fail.
type refuser struct {
	// circuit is open between two tries, and half open for one dry run.
	circuit *gobreaker.TwoStepCircuitBreaker[struct{}]
	pause   time.Duration
	passed  bool // a dry run has, and the real create is yet to be heard of

	witness           Place
	refusedAt, seenAt time.Time // by that witness, and by two
}

// Creates tells whose fault it is that creates are refused, and spaces the dry runs at it.
// It is safe for concurrent use, and its zero value is ready.
type Creates struct {
	mu       sync.Mutex
	refusers map[Place]*refuser
	sweptAt  time.Time
}

func (p Place) namespace() Place { return Place{Server: p.Server, Namespace: p.Namespace} }
func (p Place) server() Place    { return Place{Server: p.Server} }

// Refused files a real create that failed. If a dry run had passed, the pause grows.
func (c *Creates) Refused(at Place, suspects Scope) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.accuseLocked(at, suspects)
	r := c.turnsLocked(at)
	if r.passed {
		r.pause, r.passed = min(2*max(r.pause, DryRunPause), maxDryRunPause), false
	}
	r.open()
}

// Accepted files a real create that succeeded, which clears its namespace and its server.
func (c *Creates) Accepted(at Place) {
	c.mu.Lock()
	defer c.mu.Unlock()
	delete(c.refusers, at.namespace())
	delete(c.refusers, at.server())
	if r := c.refusers[at]; r != nil && r.passed {
		delete(c.refusers, at)
	}
}

// AtFault is the smallest thing that covers the recent refusals.
func (c *Creates) AtFault(at Place) Scope {
	c.mu.Lock()
	defer c.mu.Unlock()
	switch {
	case c.accusedLocked(at.server()):
		return Server
	case c.accusedLocked(at.namespace()):
		return Namespace
	default:
		return Template
	}
}

// Try calls dryRun, if it is this caller's turn and the next real create is not due too soon after.
// dryRun returns nil for a pass.
func (c *Creates) Try(at Place, createIn time.Duration, dryRun func() *Cause) (passed bool) {
	c.mu.Lock()
	r := c.turnsLocked(at)
	if createIn <= min(r.pause, DryRunPause) {
		c.mu.Unlock()
		return false
	}
	done, err := r.circuit.Allow()
	c.mu.Unlock()
	if err != nil {
		return false
	}
	cause := dryRun()
	c.mu.Lock()
	defer c.mu.Unlock()
	done(errStartFailed) // even after a pass: it takes a real create to end the pauses
	if r.passed = cause == nil; cause != nil {
		c.accuseLocked(at, cause.Suspects)
		if r.pause = DryRunPause; cause.Unsent { // dry runs do show this fault
			r.pause = redialPause
		}
		r.open()
	}
	return cause == nil
}

// accuseLocked takes two workloads to blame a namespace, and two namespaces to blame a server,
// unless nothing else can be at fault.
func (c *Creates) accuseLocked(at Place, suspects Scope) {
	accuse := func(suspect, witness Place, sure bool) {
		r := c.refuserLocked(suspect)
		if sure || r.witness != witness && time.Since(r.refusedAt) < witnessFor {
			r.seenAt = time.Now()
		}
		r.witness, r.refusedAt = witness, time.Now()
	}
	accuse(at, at, true)
	if suspects&Namespace != 0 {
		accuse(at.namespace(), at, false)
	}
	if suspects&Server != 0 {
		accuse(at.server(), at.namespace(), suspects == Server)
	}
}

func (c *Creates) accusedLocked(suspect Place) bool {
	r := c.refusers[suspect]
	return r != nil && time.Since(r.seenAt) < witnessFor
}

// turnsLocked returns the circuit that spaces a workload's dry runs. A sick server has one for all.
// A namespace has not, since its quota may have room for one workload's pod and never for another's.
func (c *Creates) turnsLocked(at Place) *refuser {
	if c.accusedLocked(at.server()) {
		return c.refusers[at.server()]
	}
	return c.refuserLocked(at)
}

func (c *Creates) refuserLocked(at Place) *refuser {
	if c.refusers == nil {
		c.refusers = map[Place]*refuser{}
	}
	if c.refusers[at] == nil {
		if time.Since(c.sweptAt) >= witnessFor {
			c.sweptAt = time.Now()
			maps.DeleteFunc(c.refusers, func(_ Place, r *refuser) bool { return time.Since(r.refusedAt) > witnessFor+maxDryRunPause })
		}
		c.refusers[at] = &refuser{pause: DryRunPause, refusedAt: time.Now().Add(-witnessFor)}
		c.refusers[at].open()
	}
	return c.refusers[at]
}

// open begins a pause. A circuit's Timeout is fixed, so it takes a new one.
func (r *refuser) open() {
	r.circuit = gobreaker.NewTwoStepCircuitBreaker[struct{}](gobreaker.Settings{
		Timeout: r.pause, ReadyToTrip: func(gobreaker.Counts) bool { return true },
	})
	done, _ := r.circuit.Allow()
	done(errStartFailed)
}
