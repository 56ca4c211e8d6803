package simulation

import (
	"fmt"
	"strings"
)

// A fault is counted when it has hit: a request, an event, a pod or a running proxy.
type fault int

const (
	none fault = iota
	kill
	killInSave
	stop
	reload
	lostAnswer
	lostRequest
	lateWrite
	slowRequest
	serverError
	throttle
	hangUp
	lostReply
	doubled
	lateEvent
	stalledEvent
	repeatedEvent
	cutWatch
	silentWatch
	expiredWatch
	badNode
	badImage
	crash
	quota
	faults
)

var faultNames = [faults]string{
	kill:          "proxy killed",
	killInSave:    "proxy killed in a save",
	stop:          "proxy stopped and started",
	reload:        "configuration reloaded",
	lostAnswer:    "server's answer lost",
	lostRequest:   "request lost",
	lateWrite:     "write carried out after its error",
	slowRequest:   "request slow",
	serverError:   "server answers 500",
	throttle:      "server answers 429",
	hangUp:        "caller hangs up",
	lostReply:     "proxy's answer lost",
	doubled:       "create sent twice at once",
	lateEvent:     "event late",
	stalledEvent:  "event seconds late",
	repeatedEvent: "event repeated",
	cutWatch:      "watch cut",
	silentWatch:   "watch goes silent",
	expiredWatch:  "watch expired",
	badNode:       "pod rejected by a bad node",
	badImage:      "pod cannot pull its image",
	crash:         "pod crashes",
	quota:         "pod refused by a quota",
}

// A Tally counts what has happened in runs through the proxy.
type Tally struct {
	faults [faults]int

	episodes, asked, pods, parked int
	// Tasks that were done directly, and those that only the proxy got done.
	doneDirectly, saved int
	failures            [excuses]int
	// Failures that the budget has not counted, and times that it was spent.
	uncharged, exhausted int
}

// Add counts another's too.
func (t *Tally) Add(other Tally) {
	for f, n := range other.faults {
		t.faults[f] += n
	}
	t.episodes, t.asked, t.pods, t.parked = t.episodes+other.episodes, t.asked+other.asked, t.pods+other.pods, t.parked+other.parked
	t.doneDirectly, t.saved = t.doneDirectly+other.doneDirectly, t.saved+other.saved
	for why, n := range other.failures {
		t.failures[why] += n
	}
	t.uncharged, t.exhausted = t.uncharged+other.uncharged, t.exhausted+other.exhausted
}

// Faults is their number, of all kinds.
func (t *Tally) Faults() (n int) {
	for _, hits := range t.faults {
		n += hits
	}
	return n
}

// Missing names the kinds of fault that have never hit.
func (t *Tally) Missing() (names []string) {
	for f := kill; f < faults; f++ {
		if t.faults[f] == 0 {
			names = append(names, faultNames[f])
		}
	}
	return names
}

func (t *Tally) String() string {
	var out strings.Builder
	for f := kill; f < faults; f++ {
		fmt.Fprintf(&out, "%9d  %s\n", t.faults[f], faultNames[f])
	}
	fmt.Fprintf(&out, "%9d  faults in %d episodes\n", t.Faults(), t.episodes)
	fmt.Fprintf(&out, "%d pods; %d pods and Jobs parked\n", t.pods, t.parked)
	fmt.Fprintf(&out, "%d tasks; %d done both ways, and %d only through the proxy\n", t.asked, t.doneDirectly, t.saved)
	for why, n := range t.failures {
		fmt.Fprintf(&out, "%9d  %s\n", n, excuseNames[why])
	}
	fmt.Fprintf(&out, "%9d  of these failures were not charged; a budget was spent %d times", t.uncharged, t.exhausted)
	return out.String()
}

// pickLocked draws one of these faults by the plan's odds, while the storm lasts.
func (w *world) pickLocked(among ...fault) fault {
	if w.direct == nil || w.now() >= w.storm {
		return none
	}
	draw := w.random.Float64()
	for _, f := range among {
		if draw -= w.odds[f]; draw < 0 {
			return f
		}
	}
	return none
}

// hitLocked counts a fault, and runs the checks.
func (w *world) hitLocked(f fault, victim string) {
	if f != none && !w.over {
		w.faults[f]++
		w.noteLocked(faultNames[f]+":", victim)
		w.checkLocked()
	}
}

func (w *world) hit(f fault, victim string) { w.locked(func() { w.hitLocked(f, victim) }) }
