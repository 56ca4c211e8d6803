package breaker

import (
	"cmp"
	"slices"
	"time"
)

// A failure is what a failed start teaches.
type failure struct {
	lead     time.Duration // see Trial.Unlaunched
	cause    string
	ran      time.Duration
	at       time.Time
	atCreate bool
}

// An entry is one start's verdict, at the time when it was reached.
type entry struct {
	at       time.Time
	serial   int // its own, in its window
	trial    int
	source   string // the member that passed it on, or the circuit itself
	failed   bool
	atCreate bool
	ran      time.Duration // before it failed
}

// window holds recent verdicts, oldest first. gobreaker's own counts cannot serve: they file
// a result under the time of its admission, which may be minutes earlier, and take none back.
type window struct {
	entries  []entry // not a list, whose nodes would keep pages of garbage from being returned
	failures int
	serial   int
}

// add returns the entry's serial.
func (w *window) add(e entry) int {
	if len(w.entries) >= MaxVerdicts {
		w.removeAt(0)
	}
	if e.failed {
		w.failures++
	}
	w.serial++
	e.serial = w.serial
	w.entries = append(w.entries, e)
	return e.serial
}

// expire drops the verdicts that are span old or more.
func (w *window) expire(span time.Duration) {
	for len(w.entries) > 0 && time.Since(w.entries[0].at) >= span {
		w.removeAt(0)
	}
}

// remove withdraws a verdict, unless it has left the window already.
func (w *window) remove(serial int) {
	if i, ok := slices.BinarySearchFunc(w.entries, serial, func(e entry, serial int) int { return cmp.Compare(e.serial, serial) }); ok {
		w.removeAt(i)
	}
}

// removeAt moves the shorter side.
func (w *window) removeAt(i int) {
	if w.entries[i].failed {
		w.failures--
	}
	switch {
	case len(w.entries) == 1:
		w.entries = nil
	case i < len(w.entries)/2:
		copy(w.entries[1:], w.entries[:i])
		w.entries = w.entries[1:]
	default:
		w.entries = slices.Delete(w.entries, i, i+1)
	}
}

// dropBefore drops the verdicts of earlier trials.
func (w *window) dropBefore(trial int) {
	w.entries = slices.DeleteFunc(w.entries, func(e entry) bool {
		if e.trial < trial && e.failed {
			w.failures--
		}
		return e.trial < trial
	})
}

func (w *window) failureRatio() float64 {
	return float64(w.failures) / float64(max(len(w.entries), 1))
}

func (w *window) longestRun() (longest time.Duration) {
	for _, e := range w.entries {
		longest = max(longest, e.ran)
	}
	return longest
}

func (w *window) onlyAtCreate() bool {
	return w.failures > 0 && !slices.ContainsFunc(w.entries, func(e entry) bool { return e.failed && !e.atCreate })
}

func (w *window) failedSources() map[string]bool {
	sources := map[string]bool{}
	for _, e := range w.entries {
		if e.failed {
			sources[e.source] = true
		}
	}
	return sources
}
