package fronts

import (
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"
)

// A fault is counted when it has hit: a call, an event, a worker or a running proxy.
type fault string

const (
	kill          fault = "proxy killed"
	stop          fault = "proxy stopped and started"
	reload        fault = "configuration reloaded"
	failOver      fault = "cluster's leader replaced"
	lostRequest   fault = "call lost"
	lostAnswer    fault = "cluster's answer lost"
	lostReply     fault = "proxy's answer lost"
	lateEvent     fault = "event late"
	repeatedEvent fault = "event repeated"
	preemption    fault = "worker preempted"
	badNode       fault = "worker rejected by a bad node"
	badFiles      fault = "worker's files cannot be fetched"
	crash         fault = "worker crashes"
)

type chance struct {
	fault
	most float64
}

// An outage befalls the workers on one node, or those of one kind.
type outage struct {
	fault
	from, to time.Duration
	node     string
	kind     int
}

// planFaults leaves some kinds out of each episode, which would otherwise hide the effects of others.
func (w *world) planFaults() {
	w.odds, w.tally.faults = map[fault]float64{}, map[fault]int{kill: 0, stop: 0, reload: 0, failOver: 0, badNode: 0, badFiles: 0, crash: 0}
	for _, c := range w.stage.odds() {
		if w.tally.faults[c.fault] = 0; !w.oneIn(6) {
			w.odds[c.fault] = c.most * (0.3 + 0.7*w.random.Float64())
		}
	}
	for range w.random.IntN(5) {
		from := w.between(0, w.storm)
		to := min(from+w.between(5*time.Second, 90*time.Second), w.storm)
		w.outages = append(w.outages, outage{oneOf(w, badNode, badFiles, crash), from, to, oneOf(w, nodes...), w.random.IntN(kinds)})
	}
}

// strikes draws a fault by the episode's odds, while the storm lasts.
func (w *world) strikes(f fault, victim string) bool {
	hits := w.storms() && w.random.Float64() < w.odds[f]
	if hits {
		w.hit(f, victim)
	}
	return hits
}

// hit counts a fault, and runs the checks.
func (w *world) hit(f fault, victim string) {
	if !w.over {
		w.tally.faults[f]++
		w.note("%s: %s", f, victim)
		w.check()
	}
}

// fate says how a worker that is launched now will end, and how long it runs. With "" it ends well.
func (w *world) fate(s *start) (fault, time.Duration) {
	for _, o := range w.outages {
		if o.from <= w.now() && w.now() < o.to && (o.fault == badNode && o.node == s.node || o.fault != badNode && o.kind == s.kind) {
			if w.hit(o.fault, s.name); o.fault == crash {
				return crash, w.between(1, 5*time.Second)
			}
			return o.fault, 0
		}
	}
	if w.strikes(preemption, s.name) {
		return preemption, w.between(1, 10*time.Second)
	}
	return "", w.between(1, oneOf(w, 3*time.Second, 15*time.Second, 45*time.Second))
}

// A tally implements seeds.Tally.
type tally struct {
	faults                             map[fault]int
	episodes, tasks, starts, exhausted int
	// failures are by the reason why the budget may miss them, and under "" those that it must count.
	failures map[excuse]int
	// exact counts those of the episodes in which none had an excuse.
	exact, uncharged int
}

func (t *tally) Add(other tally) {
	t.faults, t.failures = sum(t.faults, other.faults), sum(t.failures, other.failures)
	t.episodes, t.tasks, t.starts, t.exhausted = t.episodes+other.episodes, t.tasks+other.tasks, t.starts+other.starts, t.exhausted+other.exhausted
	t.exact, t.uncharged = t.exact+other.exact, t.uncharged+other.uncharged
}

func sum[K comparable](to, more map[K]int) map[K]int {
	if to == nil {
		to = map[K]int{}
	}
	for key, n := range more {
		to[key] += n
	}
	return to
}

func (t *tally) Faults() (n int) {
	for _, hits := range t.faults {
		n += hits
	}
	return n
}

func (t *tally) Missing() (names []string) {
	for f, hits := range t.faults {
		if hits == 0 {
			names = append(names, string(f))
		}
	}
	return names
}

func (t *tally) String() string {
	var out strings.Builder
	for _, f := range slices.Sorted(maps.Keys(t.faults)) {
		fmt.Fprintf(&out, "%9d  %s\n", t.faults[f], f)
	}
	fmt.Fprintf(&out, "%9d  faults in %d episodes\n", t.Faults(), t.episodes)
	fmt.Fprintf(&out, "%d tasks, %d workers; a budget was spent %d times; %d failures had to be charged", t.tasks, t.starts, t.exhausted, t.failures[""])
	for _, e := range slices.Sorted(maps.Keys(t.failures)) {
		if e != "" {
			fmt.Fprintf(&out, "\n%9d  more could be missed: %s", t.failures[e], e)
		}
	}
	fmt.Fprintf(&out, "\n%9d  of these were not charged; %d failures were in episodes with no excuse", t.uncharged, t.exact)
	return out.String()
}
