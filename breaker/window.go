package breaker

import (
	"container/list"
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
	trial    int
	source   string // the member that passed it on, or the circuit itself
	failed   bool
	atCreate bool
	ran      time.Duration // before it failed
}

// window holds recent verdicts, oldest first. gobreaker's own counts cannot serve: they file
// a result under the time of its admission, which may be minutes earlier, and take none back.
type window struct {
	entries  list.List // of entry
	failures int
}

func (w *window) add(e entry) *list.Element {
	if w.entries.Len() >= MaxVerdicts {
		w.remove(w.entries.Front())
	}
	if e.failed {
		w.failures++
	}
	return w.entries.PushBack(e)
}

// expire drops the verdicts that are span old or more.
func (w *window) expire(span time.Duration) {
	for e := w.entries.Front(); e != nil && time.Since(e.Value.(entry).at) >= span; e = w.entries.Front() {
		w.remove(e)
	}
}

// remove withdraws a verdict, unless it has left the window already.
func (w *window) remove(e *list.Element) {
	before := w.entries.Len()
	if removed := w.entries.Remove(e).(entry); w.entries.Len() < before && removed.failed {
		w.failures--
	}
}

// dropBefore drops the verdicts of earlier trials.
func (w *window) dropBefore(trial int) {
	for e := w.entries.Front(); e != nil; {
		next := e.Next()
		if e.Value.(entry).trial < trial {
			w.remove(e)
		}
		e = next
	}
}

func (w *window) failureRatio() float64 {
	return float64(w.failures) / float64(max(w.entries.Len(), 1))
}

func (w *window) longestRun() (longest time.Duration) {
	for e := w.entries.Front(); e != nil; e = e.Next() {
		longest = max(longest, e.Value.(entry).ran)
	}
	return longest
}

func (w *window) onlyAtCreate() bool {
	for e := w.entries.Front(); e != nil; e = e.Next() {
		if verdict := e.Value.(entry); verdict.failed && !verdict.atCreate {
			return false
		}
	}
	return w.failures > 0
}

func (w *window) failedSources() map[string]bool {
	sources := map[string]bool{}
	for e := w.entries.Front(); e != nil; e = e.Next() {
		if verdict := e.Value.(entry); verdict.failed {
			sources[verdict.source] = true
		}
	}
	return sources
}
