package fleet

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"golang.org/x/time/rate"

	"github.com/rmproxy/rmproxy/internal/admission"
	"github.com/rmproxy/rmproxy/internal/admission/blame"
	"github.com/rmproxy/rmproxy/internal/config"
)

// A fakeStore is a bucket with a line, on the fake clock. test/e2e has the real one.
type fakeStore struct {
	bucket  *rate.Limiter
	latency atomic.Int64 // a time.Duration
	refuses atomic.Bool
	garbles atomic.Bool
	noFile  atomic.Bool
	tokens  atomic.Int64
	calls   atomic.Int64
	clients atomic.Int64
	proxies atomic.Int64
	ended   chan struct{}

	mu    sync.Mutex
	board map[admission.Report]time.Time
}

// frozen is a latency that outlasts a test.
const frozen = 1000 * time.Hour

func (s *fakeStore) slow(latency time.Duration) { s.latency.Store(int64(latency)) }

// check ignores its context, as a client that is stuck would.
func (s *fakeStore) check(context.Context) error {
	select {
	case <-time.After(time.Duration(s.latency.Load())):
	case <-s.ended:
	}
	if s.garbles.Load() {
		panic("interface conversion")
	}
	if s.refuses.Load() {
		return errors.New("connection\nrefused")
	}
	return nil
}

func (s *fakeStore) take(ctx context.Context, n int) (admission.Grant, error) {
	s.calls.Add(1)
	if err := s.check(ctx); err != nil {
		return admission.Grant{}, err
	}
	free := max(int(s.bucket.Tokens()), 0)
	n = max(min(n, free), 1)
	s.tokens.Add(int64(n))
	return admission.Grant{Count: n, Wait: s.bucket.ReserveN(time.Now(), n).Delay(), Left: max(free-n, 0)}, nil
}

func (s *fakeStore) exchange(ctx context.Context, _ int64, reports []admission.Report) (bulletin, error) {
	if err := s.check(ctx); err != nil {
		return bulletin{}, err
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	for _, r := range reports {
		s.board[r] = time.Now()
	}
	b := bulletin{proxies: int(s.proxies.Load())}
	for r, at := range s.board {
		b.reports = append(b.reports, filedReport{r, time.Since(at)})
	}
	return b, nil
}

func (s *fakeStore) connect(Settings) (store, error) {
	if s.noFile.Load() {
		return nil, errors.New("fleet.password_file: no such file")
	}
	s.clients.Add(1)
	return s, nil
}

func (*fakeStore) Close() error { return nil }

type world struct {
	t      *testing.T
	config *config.Config
	store  *fakeStore
	// running is the goroutines of the test, which end with ctx.
	running sync.WaitGroup
	ctx     context.Context
}

func inBubble(t *testing.T, toml string, test func(*world)) {
	t.Helper()
	cfg, err := config.Parse("test.toml", []byte(toml))
	if err != nil {
		t.Fatal(err)
	}
	synctest.Test(t, func(t *testing.T) {
		ctx, cancel := context.WithCancel(t.Context())
		w := &world{t: t, config: cfg, ctx: ctx, store: &fakeStore{
			bucket: rate.NewLimiter(rate.Limit(cfg.Fleet.Rate), cfg.Fleet.Burst), ended: make(chan struct{}), board: map[admission.Report]time.Time{},
		}}
		defer close(w.store.ended)
		defer w.running.Wait()
		defer cancel()
		test(w)
	})
}

// A job is a proxy with one workload.
type job struct {
	*admission.Workload
	world *world
	core  *admission.Core
	fleet *Fleet
	log   lockedLog
}

type lockedLog struct {
	mu   sync.Mutex
	text strings.Builder
}

func (l *lockedLog) Write(line []byte) (int, error) {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.text.Write(line)
}

func (l *lockedLog) count(part string) int {
	l.mu.Lock()
	defer l.mu.Unlock()
	return strings.Count(l.text.String(), part)
}

func (w *world) newJob() *job { return w.jobNamed("batch/etl") }

func (w *world) jobNamed(name string) *job {
	j := &job{world: w}
	log := slog.New(slog.NewTextHandler(&j.log, nil))
	j.core = admission.New(w.config.Policy, log)
	j.core.SetObserving(w.config.Mode == config.Observe)
	limit := w.config.Fleet
	j.fleet = open(Settings{Name: limit.Name, Rate: limit.Rate, Burst: limit.Burst, FallbackRate: limit.FallbackRate, Core: j.core}, log, w.store.connect)
	j.core.SetFleet(j.fleet)
	w.t.Cleanup(j.leave)
	return j.sibling(name)
}

func (j *job) leave() {
	j.core.SetFleet(nil)
	j.fleet.Close()
}

// sibling adds a workload to the job's proxy. The first is the job's own.
func (j *job) sibling(name string) *job {
	workload, err := j.core.Workload(name, admission.Generic)
	if err != nil {
		j.world.t.Fatal(err)
	}
	if j.Workload != nil {
		return &job{Workload: workload, world: j.world, core: j.core, fleet: j.fleet}
	}
	j.Workload = workload
	return j
}

// A result is how one create ended, and how long that took.
type result struct {
	took    time.Duration
	start   *admission.Start
	refusal *admission.Refusal
}

func (r result) String() string { return fmt.Sprintf("refusal %v after %v", r.refusal, r.took) }

func (j *job) createOf(variant string) result {
	began := time.Now()
	start, err := j.Admit(j.world.ctx, admission.Request{Template: variant})
	refusal, _ := errors.AsType[*admission.Refusal](err)
	return result{time.Since(began), start, refusal}
}

func (j *job) create() result { return j.createOf("v1") }

// createMany sends n creates, one each gap, and waits for them all.
func (j *job) createMany(n int, gap time.Duration) []result {
	results := make([]result, n)
	var all sync.WaitGroup
	for i := range results {
		all.Go(func() { results[i] = j.create() })
		time.Sleep(gap)
	}
	all.Wait()
	return results
}

// hunger keeps n creates waiting, as a client of an HTTP front does.
func (j *job) hunger(n int) *job {
	for range n {
		j.world.running.Go(func() {
			for j.world.ctx.Err() == nil {
				if j.create().refusal != nil {
					time.Sleep(100 * time.Millisecond)
				}
			}
		})
	}
	return j
}

// heartbeats asks for n each second, as YARN's front does.
func (j *job) heartbeats(n int) *job {
	j.world.running.Go(func() {
		for demand := j.Demand(""); j.world.ctx.Err() == nil; time.Sleep(time.Second) {
			demand.Set(n)
			_, _ = demand.Take()
		}
	})
	return j
}

// heartbeat is a master's first and last.
func (j *job) heartbeat(n int) ([]*admission.Start, *admission.Refusal) {
	demand := j.Demand("")
	demand.Set(n)
	return demand.Take()
}

// trip opens the breaker.
func (j *job) trip() {
	for _, r := range j.createMany(5, 0) {
		r.start.Report(admission.Event{Phase: admission.Failed, Cause: blame.Cause{Reason: "ErrImagePull", Text: "ErrImagePull", Suspects: blame.Template | blame.Node}})
	}
}

func (j *job) wantAdmittedAfter(want time.Duration) {
	j.world.t.Helper()
	if r := j.create(); r.start == nil || (r.took-want).Abs() > time.Microsecond {
		j.world.t.Fatalf("got %v, want admission after %v", r, want)
	}
}

func (w *world) wantTaken(want int64) {
	w.t.Helper()
	synctest.Wait()
	if got := w.store.tokens.Load(); got != want {
		w.t.Errorf("%d tokens were taken from the store, want %d", got, want)
	}
}

func pass(d time.Duration) {
	time.Sleep(d)
	synctest.Wait()
}
