package breaker

import (
	"math/rand/v2"
	"slices"
	"time"
)

const (
	// quietRecovery, plus StableAfter, ends a recovery that no probe has ended either
	// way: nobody asked for a worker, or none found room.
	quietRecovery = 10 * time.Minute
	// unwantedAfter is how long a recovery may be without a probe before nobody seems to want one.
	unwantedAfter = 30 * time.Second
	// leastDispute allows for late news: a worker that crashes at once is first seen running.
	leastDispute = 3 * time.Second
	// A proven probe admits more the longer it took to start, since each round then costs more
	// time, and a round that fails is no faster a storm.
	minPlacesPerProof, maxPlacesPerProof = 10, 100
	placesPerSecond                      = 5
	maxJitter                            = 2 * time.Second
)

// An outage is what a circuit has learnt since it was last closed.
type outage struct {
	began        time.Time
	firstTrial   int           // earlier ones were admitted before it
	cooldown     time.Duration // the latest, before jitter; 0 if the circuit has not tripped
	longestRun   time.Duration // among the failed workers
	holdsAll     bool          // so many members have failed that new ones are held too
	atCreate     bool          // every failure was of the request itself
	lastAtCreate bool          // the latest was, and no probe has been created since
	recovery
}

// A recovery is the probes that follow one cool-down.
type recovery struct {
	firstProbe  int
	probesBegin time.Time
	// ramp says that the gate has closed, and that places limit the probes in its stead.
	ramp                bool
	places              int
	out, proven, failed int
	unwanted            bool
	// awaited is the stuck worker for whose own retry the cool-down has been extended past usualEnd.
	awaited          *Trial
	usualEnd         time.Time
	timer, idleTimer *time.Timer
}

func (c *circuit) beginOutage(longestRun time.Duration) {
	c.outage = &outage{began: time.Now(), firstTrial: c.breaker.nextTrial, longestRun: longestRun}
	c.breaker.held = append(c.breaker.held, c)
}

// awaitProbes begins a recovery, and wakes the line when the gate will admit its first probe.
func (c *circuit) awaitProbes(cooldown time.Duration, cause string) {
	b, o := c.breaker, c.outage
	o.stopTimers()
	o.recovery = recovery{firstProbe: b.nextTrial, probesBegin: time.Now().Add(cooldown)}
	b.afterLocked(&o.timer, cooldown, func() {
		c.watchForIdleness()
		b.afterLocked(&o.timer, quietRecovery+min(b.config.StableAfter, 1<<62), func() { c.recover("the recovery has been quiet") })
		b.announceLocked(cause)
		call(b.hooks.Room)
	})
}

// awaitRetry extends the cool-down that a stuck worker has just begun. Its retry is a probe for free.
func (c *circuit) awaitRetry(t *Trial) {
	usualEnd := c.outage.probesBegin
	if wait := min(time.Until(t.retryAt), c.breaker.config.MaxCooldown); wait > time.Until(usualEnd) {
		c.trip(wait, always)
		c.outage.awaited, c.outage.usualEnd = t, usualEnd
	}
}

// forgoRetry undoes awaitRetry, for a worker that is gone.
func (c *circuit) forgoRetry(t *Trial) {
	if c.state() != Open || c.outage.awaited != t {
		return
	}
	if left := time.Until(c.outage.usualEnd); left > 0 {
		c.trip(left, always)
	} else {
		c.probeNow("the worker that was stuck is gone")
	}
}

func always() bool { return true }

// probeNow begins a recovery with no cool-down. A gate cannot be made half-open, so the ramp
// has the first place.
func (c *circuit) probeNow(cause string) {
	c.gate = newGate(0, nil)
	c.awaitProbes(0, cause)
	c.outage.ramp, c.outage.places = true, 1
}

func (c *circuit) watchForIdleness() {
	if o := c.outage; o.out == 0 {
		c.breaker.afterLocked(&o.idleTimer, unwantedAfter, func() {
			o.unwanted = true
			c.breaker.announceLocked("the starts that failed are no longer asked for")
		})
	}
}

// recover ends an outage. Only its last probes stay in the window.
func (c *circuit) recover(cause string) {
	if c.tripped() && c.breaker.lastFreeTrial < c.outage.firstTrial {
		call(c.breaker.hooks.Recovered)
	}
	c.oldestTrial = c.outage.firstProbe
	c.window.dropBefore(c.oldestTrial)
	c.close(cause)
}

func (c *circuit) close(cause string) {
	c.endOutage()
	c.breaker.announceLocked(cause)
	call(c.breaker.hooks.Room)
}

func (c *circuit) endOutage() {
	c.outage.stopTimers()
	c.gate, c.outage = newGate(0, nil), nil
	c.breaker.held = slices.DeleteFunc(c.breaker.held, func(other *circuit) bool { return other == c })
}

func (r *recovery) stopTimers() {
	stop(&r.timer)
	stop(&r.idleTimer)
}

// proofTime is how long a probe must run before more are let in.
func (o *outage) proofTime(config Config) time.Duration {
	return doubled(o.longestRun, config.StableAfter)
}

// disputeTime is how long a start must run to show that its circuit was held for nothing.
func (o *outage) disputeTime(config Config) time.Duration {
	return max(o.proofTime(config), min(leastDispute, config.StableAfter))
}

// nextCooldown is a quarter of the outage's age, so that a short outage ends soon and a long one
// stays cheap. Jitter keeps the proxies of a cluster out of step, within Cooldown and MaxCooldown.
func nextCooldown(age time.Duration, config Config) (next, jittered time.Duration) {
	next = min(max(config.Cooldown, age/4), config.MaxCooldown)
	jitter := min(next/10, maxJitter)
	shortest := max(config.Cooldown, min(next, config.MaxCooldown-jitter))
	return next, shortest + rand.N(min(jitter, config.MaxCooldown-shortest)+1)
}

// refit returns what is left of the cool-down under settings that may have changed since it began.
func (o *outage) refit(left time.Duration, config Config) time.Duration {
	longest, _ := nextCooldown(time.Since(o.began), config)
	fitted := min(max(o.cooldown, config.Cooldown), longest)
	if o.cooldown == 0 || fitted == o.cooldown {
		return left
	}
	left, o.cooldown = fitted-max(o.cooldown-left, 0), fitted
	return left
}

func doubled(d, limit time.Duration) time.Duration {
	if d > limit/2 {
		return limit
	}
	return 2 * d
}
