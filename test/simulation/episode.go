// Package simulation runs the real server, with its state file and its Kubernetes front, on a fake
// clock between simulated job managers and a simulated cluster, while faults are injected.
//
// An episode is a storm of faults and the calm after it. Its seed fixes the tasks and the faults,
// and on the runtime that ./run builds, the order of goroutines too.
package simulation

import (
	"fmt"
	"io"
	"math/rand/v2"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/rmproxy/rmproxy/internal/demo/kubesim"
)

const (
	// recoveryLimit is how long after the storm all tasks must be done.
	recoveryLimit = 20 * time.Minute
	// lastNews outlasts a watch that has gone silent, and the replay after it.
	lastNews = 70 * time.Second
)

// A Result is what one episode has shown.
type Result struct {
	Tally
	// Violation is the first check that failed, or "".
	Violation string
	// Digest stands for all that happened, and when.
	Digest uint64
}

// Episode runs a seed's tasks directly and then through the proxy, whose files it keeps in dir.
// trace, if set, is told of all that happens in the second run.
func Episode(t *testing.T, seed uint64, dir string, trace io.Writer) Result {
	t.Helper()
	p := newPlan(seed)
	direct, proxied := newWorld(p), newWorld(p)
	proxied.direct, proxied.dir, proxied.trace = direct, dir, trace
	synctest.Test(t, func(*testing.T) { direct.run() })
	if direct.Violation != "" {
		return Result{Violation: "with no proxy: " + direct.Violation}
	}
	synctest.Test(t, func(*testing.T) { proxied.run() })
	return proxied.Result
}

// A world is one run of a plan.
type world struct {
	*plan
	// direct is the run to compare with. It is nil in that run, which has no proxy and a perfect network.
	direct *world
	dir    string
	trace  io.Writer
	began  time.Time

	running sync.WaitGroup

	// mu guards the rest, and every write to the cluster.
	mu sync.Mutex
	Result
	random    *rand.Rand
	over      bool
	ended     chan struct{} // closed once it is over
	cluster   *kubesim.Cluster
	version   int // of the cluster's last write
	livePods  map[string]int
	heldUntil map[attempt]time.Duration // by a quota
	objects   map[string]*object        // by UID, for ever
	present   map[string]*object        // by name
	accounts  []*account                // by workload
	outcomes  []outcome                 // by task
	tasksLeft int
	requests  []*request
	carrying  *request      // the create that the cluster is carrying out
	written   chan struct{} // a write by the proxy has been carried out, and not yet answered
	proxy     *life         // nil while it is down
	lives     int
	settings  settings
}

func newWorld(p *plan) *world {
	w := &world{
		plan: p, random: rand.New(rand.NewPCG(p.seed, 1)), outcomes: make([]outcome, len(p.tasks)), tasksLeft: len(p.tasks),
		livePods: map[string]int{}, objects: map[string]*object{}, present: map[string]*object{}, heldUntil: map[attempt]time.Duration{},
	}
	for _, load := range p.workloads {
		w.accounts = append(w.accounts, &account{workload: load, gaps: gaps{from: new(0)}})
	}
	return w
}

func (w *world) run() {
	time.Sleep(time.Duration(w.random.Int64N(int64(24 * time.Hour)))) // which seeds the runtime
	w.began, w.ended, w.written = time.Now(), make(chan struct{}), make(chan struct{})
	w.cluster = kubesim.New()
	w.cluster.Protobuf, w.cluster.Admit, w.cluster.Changed = true, w.admitLocked, w.podChangedLocked
	if w.direct != nil {
		w.configure()
		w.startProxy()
		w.running.Go(w.keepReconfiguring)
	}
	for _, t := range w.tasks {
		w.running.Go(func() { w.manage(t) })
	}
	if w.direct != nil {
		w.keepRestarting()
	}
	for settled := false; !settled && w.rest(time.Second); {
		settled = w.settled()
	}
	if w.direct != nil && w.rest(lastNews) {
		w.locked(w.checkEndLocked)
	}
	w.locked(w.endLocked)
	if w.direct != nil {
		w.killProxy(nil)
	}
	w.running.Wait()
}

func (w *world) settled() bool {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.checkLocked()
	if w.now() > w.storm+recoveryLimit {
		w.checkEndLocked()
		w.failLocked(lost, "%d objects are left %v after the faults", len(w.present), recoveryLimit)
	}
	return w.tasksLeft+len(w.present) == 0 && w.now() > w.storm+latestWrite
}

func (w *world) endLocked() {
	if !w.over {
		w.over = true
		close(w.ended)
	}
}

func (w *world) now() time.Duration { return time.Since(w.began) }

func (w *world) locked(f func()) {
	w.mu.Lock()
	defer w.mu.Unlock()
	f()
}

// after runs f under the lock, unless the episode is over by then.
func (w *world) after(d time.Duration, f func()) {
	time.AfterFunc(d, func() {
		w.mu.Lock()
		defer w.mu.Unlock()
		if !w.over {
			f()
		}
	})
}

// rest is false once the episode is over.
func (w *world) rest(d time.Duration) bool {
	select {
	case <-time.After(d):
		return true
	case <-w.ended:
		return false
	}
}

func (w *world) between(least, most time.Duration) time.Duration {
	w.mu.Lock()
	defer w.mu.Unlock()
	return between(w.random, least, most)
}

// noteLocked adds to the digest, and to the trace.
func (w *world) noteLocked(what, of string) {
	if w.over {
		return
	}
	w.Digest = (w.Digest ^ uint64(w.now()) + uint64(len(what)+len(of))) * 0x100000001b3
	if w.trace != nil {
		fmt.Fprintf(w.trace, "%11.6f %s %s\n", w.now().Seconds(), what, of)
	}
}
