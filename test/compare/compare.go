// Package compare gives a real manager the same work direct and guarded, and fails the test
// where the proxy left it worse off.
package compare

import (
	"fmt"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/rmproxy/rmproxy/test/rmproxy"
)

// StartTime is how long the pods of these tests take to start.
const StartTime = 15 * time.Second

// A Task is one piece of a manager's work, as its user sees it in the end.
type Task struct {
	Name   string // the same on every side
	Failed bool
	// Healthy says that no fault touched it, so that its time is compared.
	Healthy bool
	Took    time.Duration
	// Cause, if set, is what the manager must have Said of it in its own log, status or page.
	Cause, Said string
}

// Run does the work on every side at once, and judges each guarded side beside the direct one.
func Run(t *testing.T, work func(*testing.T, Side) []Task) map[Side][]Task {
	t.Helper()
	rmproxy.Binary(t) // Or the direct side would have a head start.
	var (
		running sync.WaitGroup
		mu      sync.Mutex
		tasks   = map[Side][]Task{}
		skipped atomic.Bool
	)
	for _, side := range Sides {
		running.Go(func() {
			t.Run(string(side), func(t *testing.T) {
				defer func() { skipped.CompareAndSwap(false, t.Skipped()) }()
				done := work(t, side)
				t.Logf("measured: %s: %s", t.Name(), summary(done))
				mu.Lock()
				defer mu.Unlock()
				tasks[side] = done
			})
		})
	}
	if running.Wait(); t.Failed() {
		t.FailNow()
	}
	if skipped.Load() {
		t.Skip("a side lacks a component, so there is nothing to compare")
	}
	for _, side := range Sides {
		for _, harm := range harms(tasks[Direct], tasks[side], !testing.Short()) {
			t.Errorf("%s: %s", side, harm)
		}
	}
	return tasks
}

// harms leaves times out unless timed, as a shared machine cannot keep them to the second.
func harms(direct, guarded []Task, timed bool) (found []string) {
	if len(direct) == 0 || len(guarded) != len(direct) {
		return []string{fmt.Sprintf("%d tasks, and %d direct", len(guarded), len(direct))}
	}
	if Failed(guarded) > Failed(direct) {
		found = append(found, fmt.Sprintf("%d tasks failed, and %d direct", Failed(guarded), Failed(direct)))
	}
	if took, alone := meanHealthy(guarded), meanHealthy(direct); timed && took > alone+max(alone/20, time.Second) {
		found = append(found, fmt.Sprintf("healthy tasks took %v, and %v direct", took, alone))
	}
	failedDirect := map[string]bool{}
	for _, task := range direct {
		failedDirect[task.Name] = task.Failed
	}
	for _, task := range guarded {
		switch {
		case task.Healthy && task.Failed:
			found = append(found, task.Name+" is healthy, and failed")
		case task.Cause != "" && task.Failed != failedDirect[task.Name]:
			found = append(found, fmt.Sprintf("%s is broken, and did not end as it does direct: failed = %v", task.Name, task.Failed))
		case !strings.Contains(task.Said, task.Cause):
			found = append(found, fmt.Sprintf("of %s the manager did not say %q, but %q", task.Name, task.Cause, task.Said))
		}
	}
	return found
}

// Failed counts the tasks that did.
func Failed(tasks []Task) (count int) {
	for _, task := range tasks {
		if task.Failed {
			count++
		}
	}
	return count
}

func meanHealthy(tasks []Task) time.Duration {
	var sum, count time.Duration
	for _, task := range tasks {
		if task.Healthy && !task.Failed {
			sum, count = sum+task.Took, count+1
		}
	}
	return sum / max(count, 1)
}

func summary(tasks []Task) string {
	return fmt.Sprintf("%d of %d tasks failed; healthy ones took %.1f s on average", Failed(tasks), len(tasks), meanHealthy(tasks).Seconds())
}
