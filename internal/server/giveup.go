package server

import (
	"context"
	"fmt"
	"log/slog"
	"slices"
	"sync"
	"time"

	"github.com/rmproxy/rmproxy/breaker"
	"github.com/rmproxy/rmproxy/internal/admission"
	"github.com/rmproxy/rmproxy/internal/front/kube/explain"
)

const (
	giveUpInterval = 2 * time.Second
	// Spark's own limit is twice its executors, and at least this.
	leastSparkLimit = 3
)

// EndDriver ends a Spark driver on Kubernetes. After an error it is called again.
type EndDriver func(ctx context.Context, cause string) error

// A deadline ends the Spark jobs whose fault does not, in place of the limit that they have lost.
type deadline struct {
	after     time.Duration
	workloads func() []admission.Status
	losses    func(workload string) admission.Losses
	health    func() admission.Health
	end       func(ctx context.Context, workload, cause string) error
	log       *slog.Logger

	// Time counts from when a workload was last paused or only observed, and the job last at work.
	lastExcused time.Time
	// lastIdle is when no worker last ran, lastBusy when some had done so for long without a break,
	// and lastSteady when one alone had.
	lastIdle, lastBusy, lastSteady time.Time
	overdue                        map[string]*ending
}

type ending struct {
	done, hasFailed bool
}

func (s *Server) startDeadline(after time.Duration, endDriver EndDriver) {
	if endDriver == nil || after == 0 {
		return
	}
	d := &deadline{after: after, workloads: s.core.Statuses, health: s.health, log: s.log}
	d.losses = func(name string) admission.Losses {
		if workload, ok := s.core.Find(name); ok {
			return workload.Losses()
		}
		return admission.Losses{}
	}
	d.end = func(ctx context.Context, workload, cause string) error {
		if s.scheduler != nil && s.scheduler.Fail(workload, cause) {
			return nil
		}
		return endDriver(ctx, cause)
	}
	s.closers = append(s.closers, d.follow())
}

// follow enforces the deadline until stop is called.
func (d *deadline) follow() (stop func()) {
	ctx, cancel := context.WithCancel(context.Background())
	var following sync.WaitGroup
	following.Go(func() {
		for ticks := time.Tick(giveUpInterval); ; {
			select {
			case <-ticks:
				d.enforce(ctx)
			case <-ctx.Done():
				return
			}
		}
	})
	return func() {
		cancel()
		following.Wait()
	}
}

func (d *deadline) enforce(ctx context.Context) {
	workloads, health := d.workloads(), d.health()
	running := slices.ContainsFunc(workloads, func(w admission.Status) bool { return w.Running > 0 })
	if !running {
		d.lastIdle = time.Now()
	}
	// A job may work for hours short of some executors. A probe that runs and then crashes is no such work.
	if time.Since(d.lastIdle) >= d.after/3 {
		d.lastBusy = time.Now()
	}
	if health.Observing || slices.ContainsFunc(workloads, func(w admission.Status) bool { return w.State == breaker.Paused }) {
		d.lastExcused = time.Now()
	}
	if health.WatchesDown > 0 {
		return
	}
	overdue := map[string]*ending{}
	for _, w := range workloads {
		if w.Profile != admission.Spark {
			continue
		}
		// Any other worker may be that of a job which would end too.
		othersRun := slices.ContainsFunc(workloads, func(other admission.Status) bool { return other.Name != w.Name && other.Running > 0 })
		if cause := d.causeToEnd(w); cause != "" && !othersRun {
			overdue[w.Name] = d.giveUp(ctx, w, cause)
		}
	}
	d.overdue = overdue
}

// causeToEnd is "" unless the job keeps losing executors. Spark alone would have waited through any other fault.
func (d *deadline) causeToEnd(w admission.Status) string {
	losses := d.losses(w.Name)
	if losses.LongestRun >= d.after/3 {
		d.lastSteady = time.Now()
	}
	longAgo := func(times ...time.Time) bool {
		return time.Since(slices.MaxFunc(append(times, d.lastExcused), time.Time.Compare)) >= d.after
	}
	switch {
	case time.Since(losses.Last) >= d.after:
		return ""
	case !w.HeldSince.IsZero() && w.Running == 0: // the next case would come a moment sooner, with the wrong cause
		if !longAgo(w.HeldSince, d.lastBusy) {
			return ""
		}
		return fmt.Sprintf("rmproxy: executors have failed to start for %v (spark.give_up_after), and none runs; last failure: %s", d.after, w.LastFailure)
	case losses.Count > max(2*losses.MostLive, leastSparkLimit) && longAgo(losses.First, d.lastSteady):
		return fmt.Sprintf("rmproxy: executors have kept failing for %v (spark.give_up_after), and none has lasted %v; last failure: %s",
			d.after, (d.after / 3).Round(time.Second), losses.LastCause)
	default:
		return ""
	}
}

func (d *deadline) giveUp(ctx context.Context, w admission.Status, cause string) *ending {
	e := d.overdue[w.Name]
	if e == nil {
		e = new(ending)
		d.log.Error("giving up", "workload", w.Name, "cause", cause)
	}
	if !e.done {
		err := d.end(ctx, w.Name, cause)
		if err != nil && !e.hasFailed {
			d.log.Error("cannot end the job, and will keep trying", "workload", w.Name, "cause", explain.Error(err))
		}
		e.done, e.hasFailed = err == nil, err != nil
	}
	return e
}
