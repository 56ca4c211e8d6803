// Package fronts simulates YARN and Mesos as its parent does Kubernetes: the real server, with its
// state file, runs on a fake clock between a simulated job manager and a simulated cluster.
//
// A manager here tries each task until it is done. So all must be done through the proxy, and no
// run without one could do more.
package fronts

import (
	"fmt"
	"io"
	"math/rand/v2"
	"slices"
	"sync"
	"time"

	"github.com/rmproxy/rmproxy/internal/admission"
	"github.com/rmproxy/rmproxy/internal/server"
)

// The checks, as a violation names them.
const (
	twice    = "nothing twice"
	madeUp   = "no made-up success"
	stranded = "nothing stranded"
	exact    = "the budget exact"
	lost     = "no task lost"
)

const (
	// recoveryLimit is how long after the storm all tasks must be done, and lastNews how long the proxy then has to hear of it.
	recoveryLimit, lastNews = 10 * time.Minute, 30 * time.Second
	// kinds of task differ in size or image.
	kinds = 2
)

var nodes = []string{"n0", "n1", "n2", "n3", "n4"}

// A stage is a cluster and a job manager, with one front between them.
type stage interface {
	// odds are the highest chances of the faults that it draws.
	odds() []chance
	// settings are the lines of the configuration that start its front.
	settings() string
	// connect gives one life of the proxy its way to the cluster.
	connect(*life, *server.Options)
	// begin starts the manager.
	begin()
	// failOver replaces the cluster's leader.
	failOver()
	// leftovers names what the cluster still holds for a manager that is done.
	leftovers() []string
}

// A task is one piece of work. A whim is withdrawn unless it starts soon.
type task struct {
	id, kind int
	whim     bool
}

// A world is one episode: a storm of faults, and the calm after it.
type world struct {
	stage   stage
	dir     string
	trace   io.Writer
	running sync.WaitGroup

	// mu is held by each of the simulation's goroutines, except while it waits.
	mu        sync.Mutex
	random    *rand.Rand
	began     time.Time
	storm     time.Duration
	strict    bool
	ended     chan struct{}
	over      bool
	violation string
	digest    uint64
	tally     tally
	odds      map[fault]float64
	outages   []outage

	waiting [kinds][]*task
	changed [kinds]bool // waiting has, since the manager last looked
	undone  int

	process
	account
}

func (w *world) run(seed uint64, newStage func(*world) stage) {
	w.mu.Lock()
	w.random, w.ended = rand.New(rand.NewPCG(seed, 0)), make(chan struct{})
	time.Sleep(w.between(0, 24*time.Hour)) // which seeds the runtime
	w.began, w.storm = time.Now(), w.between(time.Minute, 3*time.Minute)
	// What the budget may miss could hide what it must not, so a third of the episodes leave out the usual excuses.
	w.strict = w.oneIn(3)
	w.stage = newStage(w)
	w.planFaults()
	w.planTasks()
	w.configure()
	w.startProxy()
	w.stage.begin()
	w.duringStorm(3*time.Second, 25*time.Second, w.configure)
	w.duringStorm(time.Second, w.between(30*time.Second, 5*time.Minute), func() {
		w.hit(failOver, "")
		w.stage.failOver()
	})
	w.keepRestarting()
	for (w.undone > 0 || w.storms()) && w.rest(time.Second) {
		if w.check(); w.now() > w.storm+recoveryLimit {
			w.fail(lost, "%d tasks are not done %v after the faults: %+v", w.undone, recoveryLimit, w.status())
		}
	}
	if w.rest(lastNews) {
		w.checkEnd()
	}
	w.end()
	w.killProxy()
	w.mu.Unlock()
	w.running.Wait()
}

// planTasks has them asked for in bursts, during the storm.
func (w *world) planTasks() {
	for range 6 + w.random.IntN(10) {
		at, kind, whims := w.between(0, w.storm), w.random.IntN(kinds), !w.strict && w.oneIn(4)
		for range 1 + w.random.IntN(8) {
			t := &task{id: w.undone, kind: kind, whim: whims}
			w.undone++
			w.after(at, func() { w.want(t) })
		}
	}
	w.tally.tasks = w.undone
}

func (w *world) want(t *task) {
	w.waiting[t.kind], w.changed[t.kind] = append(w.waiting[t.kind], t), true
	if t.whim {
		w.after(w.between(0, 5*time.Second), func() {
			if i := slices.Index(w.waiting[t.kind], t); i >= 0 {
				w.waiting[t.kind], w.changed[t.kind] = slices.Delete(w.waiting[t.kind], i, i+1), true
				w.undone--
			}
		})
	}
}

// next takes a task that waits, if there is one.
func (w *world) next(kind int) (t *task) {
	if len(w.waiting[kind]) > 0 {
		t, w.waiting[kind], w.changed[kind] = w.waiting[kind][0], w.waiting[kind][1:], true
	}
	return t
}

// settle follows the end of one try of a task.
func (w *world) settle(t *task, done bool) {
	if done {
		w.undone--
	} else {
		w.want(t)
	}
}

func (w *world) status() (status admission.Status) {
	if w.proxy != nil {
		for _, status = range w.proxy.server.Workloads() {
			break
		}
	}
	return status
}

func (w *world) checkEnd() {
	w.check()
	if left := w.stage.leftovers(); len(left) > 0 {
		w.fail(stranded, "the cluster still holds %v", left)
	}
	if status := w.status(); status.Starting+status.Running > 0 {
		w.fail(stranded, "all workers have ended, but %d starting and %d running ones count toward the caps", status.Starting, status.Running)
	}
	w.checkTotal()
	w.tally.episodes++
}

func (w *world) fail(check, format string, args ...any) {
	if !w.over {
		w.violation = fmt.Sprintf("%s: at %.3f s, ", check, w.now().Seconds()) + fmt.Sprintf(format, args...)
		w.note("VIOLATION %s", w.violation)
		w.end()
	}
}

func (w *world) end() {
	if !w.over {
		w.over = true
		close(w.ended)
	}
}

// note adds to the digest, and to the trace.
func (w *world) note(format string, args ...any) {
	if w.over {
		return
	}
	w.digest = (w.digest ^ uint64(w.now()) + uint64(len(format))) * 0x100000001b3
	if w.trace != nil {
		fmt.Fprintf(w.trace, "%11.6f %s\n", w.now().Seconds(), fmt.Sprintf(format, args...))
	}
}

func (w *world) now() time.Duration { return time.Since(w.began) }
func (w *world) storms() bool       { return w.now() < w.storm }
func (w *world) oneIn(n int) bool   { return w.random.IntN(n) == 0 }

func (w *world) between(least, most time.Duration) time.Duration {
	return least + time.Duration(w.random.Int64N(int64(most-least)))
}

func oneOf[T any](w *world, choices ...T) T { return choices[w.random.IntN(len(choices))] }

func (w *world) locked(f func()) {
	w.mu.Lock()
	defer w.mu.Unlock()
	f()
}

// await lets the others run while f waits.
func (w *world) await(f func()) {
	w.mu.Unlock()
	defer w.mu.Lock()
	f()
}

func (w *world) spawn(f func()) { w.running.Go(func() { w.locked(f) }) }

// after runs f, which must not wait, unless the episode is over by then.
func (w *world) after(d time.Duration, f func()) {
	time.AfterFunc(d, func() {
		w.locked(func() {
			if !w.over {
				f()
			}
		})
	})
}

// rest is false once the episode is over.
func (w *world) rest(d time.Duration) bool {
	w.await(func() {
		select {
		case <-time.After(d):
		case <-w.ended:
		}
	})
	return !w.over
}

// duringStorm repeats f, the last time when the storm has passed.
func (w *world) duringStorm(least, most time.Duration, f func()) {
	w.after(min(w.between(least, most), w.storm-w.now()), func() {
		if f(); w.storms() {
			w.duringStorm(least, most, f)
		}
	})
}

func must(err error) {
	if err != nil {
		panic(err)
	}
}
