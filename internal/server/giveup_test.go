package server

import (
	"bytes"
	"context"
	"errors"
	"log/slog"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/rmproxy/rmproxy/breaker"
	"github.com/rmproxy/rmproxy/internal/admission"
)

const testDeadline = 30 * time.Minute

// An outage is a Spark job that has been held since the bubble began.
type outage struct {
	mu         sync.Mutex
	job, other admission.Status
	health     admission.Health
	losses     admission.Losses
	waits      bool // Spark counts no failure
	refusals   int  // of the next tries to end it
	causes     []string
	log        bytes.Buffer
}

func inOutage(t *testing.T, test func(*testing.T, *outage)) {
	t.Helper()
	synctest.Test(t, func(t *testing.T) {
		o := &outage{job: admission.Status{
			Name: "ns/job", Profile: admission.Spark, State: breaker.Open, HeldSince: time.Now(), LastFailure: "OOMKilled",
		}}
		d := &deadline{after: testDeadline, log: slog.New(slog.NewTextHandler(&o.log, nil)), end: o.end}
		d.workloads = func() (all []admission.Status) {
			o.change(func() { all = []admission.Status{o.job, o.other} })
			return all
		}
		d.health = func() (health admission.Health) {
			o.change(func() { health = o.health })
			return health
		}
		d.losses = func(string) (losses admission.Losses) {
			o.change(func() {
				if losses = o.losses; !o.waits {
					losses.Last = time.Now()
				}
			})
			return losses
		}
		defer d.follow()()
		test(t, o)
	})
}

func (o *outage) change(change func()) {
	o.mu.Lock()
	defer o.mu.Unlock()
	change()
}

func (o *outage) end(_ context.Context, workload, cause string) error {
	o.mu.Lock()
	defer o.mu.Unlock()
	if o.refusals--; o.refusals >= 0 {
		return errors.New("connection refused")
	}
	o.causes = append(o.causes, workload+" "+cause)
	return nil
}

// endsAfter lets the time pass, and counts how often the job has been ended.
func (o *outage) endsAfter(d time.Duration) (n int) {
	time.Sleep(d)
	synctest.Wait()
	o.change(func() { n = len(o.causes) })
	return n
}

func TestAnEndlessFaultEndsTheJobOnceAndOnTime(t *testing.T) {
	inOutage(t, func(t *testing.T, o *outage) {
		t.Helper()
		// The first failures come before the breaker opens.
		o.change(func() { o.losses = admission.Losses{Count: 7, MostLive: 1, First: time.Now().Add(-time.Minute)} })
		if before, at, later := o.endsAfter(testDeadline-time.Second), o.endsAfter(time.Second), o.endsAfter(time.Hour); before != 0 || at != 1 || later != 1 {
			t.Fatalf("ended %d times before the deadline, %d at it and %d an hour on", before, at, later)
		}
		if got := o.causes[0]; !strings.HasPrefix(got, "ns/job ") || !strings.Contains(got, "failed to start for 30m0s") || !strings.HasSuffix(got, "OOMKilled") {
			t.Errorf("got %q, want the workload, the time and the last failure", got)
		}
	})
}

func TestWhatPutsOffGivingUp(t *testing.T) {
	for name, test := range map[string]struct {
		begin, end func(*outage)
		// restarts says that the whole time must pass again.
		restarts bool
	}{
		"an executor runs":       {func(o *outage) { o.job.Running = 1 }, func(o *outage) { o.job.Running = 0 }, true},
		"another job's does":     {func(o *outage) { o.other.Running = 1 }, func(o *outage) { o.other.Running = 0 }, true},
		"workers cannot be seen": {func(o *outage) { o.health.WatchesDown = 1 }, func(o *outage) { o.health.WatchesDown = 0 }, false},
		"Spark would wait too":   {func(o *outage) { o.waits = true }, func(o *outage) { o.waits = false }, false},
		"it is not Spark":        {func(o *outage) { o.job.Profile = admission.Flink }, func(o *outage) { o.job.Profile = admission.Spark }, false},
		"it is not held":         {func(o *outage) { o.job.HeldSince = time.Time{} }, func(o *outage) { o.job.HeldSince = time.Now() }, true},
		"a pause":                {func(o *outage) { o.job.State = breaker.Paused }, func(o *outage) { o.job.State = breaker.Open }, true},
		"observe mode":           {func(o *outage) { o.health.Observing = true }, func(o *outage) { o.health.Observing = false }, true},
	} {
		inOutage(t, func(t *testing.T, o *outage) {
			t.Helper()
			o.change(func() { test.begin(o) })
			during := o.endsAfter(time.Hour)
			o.change(func() { test.end(o) })
			if soon, late := o.endsAfter(giveUpInterval), o.endsAfter(testDeadline); during != 0 || (soon == 0) != test.restarts || late != 1 {
				t.Errorf("%s: ended %d times meanwhile, %d just after and %d in the end", name, during, soon, late)
			}
		})
	}
}

func TestProbesThatRunAndCrashDoNotPutOffGivingUp(t *testing.T) {
	inOutage(t, func(t *testing.T, o *outage) {
		t.Helper()
		for range testDeadline / (2 * time.Minute) {
			o.endsAfter(time.Minute)
			o.change(func() { o.job.Running = 1 })
			if o.endsAfter(time.Minute) != 0 {
				t.Fatal("ended early, or while an executor ran")
			}
			o.change(func() { o.job.Running = 0 })
		}
		if ends := o.endsAfter(giveUpInterval); ends != 1 {
			t.Errorf("ended %d times", ends)
		}
	})
}

func TestGivingUpIsTriedUntilItWorks(t *testing.T) {
	inOutage(t, func(t *testing.T, o *outage) {
		t.Helper()
		o.change(func() { o.refusals = 100 })
		ends := o.endsAfter(testDeadline + 100*giveUpInterval)
		if log := o.log.String(); ends != 1 || strings.Count(log, "giving up") != 1 || strings.Count(log, "connection refused") != 1 {
			t.Errorf("ended %d times, want once, and each line once in:\n%s", ends, log)
		}
	})
}

func TestExecutorsThatAllDieLateEndTheJobWhereSparkWouldHave(t *testing.T) {
	for name, test := range map[string]struct {
		losses admission.Losses
		ends   int
	}{
		"past Spark's limit":  {admission.Losses{Count: 17, MostLive: 8}, 1},
		"within it":           {admission.Losses{Count: 16, MostLive: 8}, 0},
		"one executor steady": {admission.Losses{Count: 17, MostLive: 8, LongestRun: testDeadline / 3}, 0},
	} {
		inOutage(t, func(t *testing.T, o *outage) {
			t.Helper()
			o.change(func() {
				o.job.State, o.job.HeldSince, o.job.Running = breaker.Closed, time.Time{}, 8
				o.losses, o.losses.First = test.losses, time.Now()
			})
			if before, after := o.endsAfter(testDeadline-time.Second), o.endsAfter(time.Hour); before != 0 || after != test.ends {
				t.Errorf("%s: ended %d times before the deadline, and %d after", name, before, after)
			}
		})
	}
}
