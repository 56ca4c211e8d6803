package admission

import (
	"context"
	"log/slog"
	"sync"
	"time"

	"go.opentelemetry.io/otel/trace"

	"github.com/rmproxy/rmproxy/breaker"
)

// An Observer hears what the core does. Its methods are called concurrently, under none of the
// core's locks. They should be quick, and must neither ask for a start nor report on one.
type Observer interface {
	Decided(Ruling)
	Judged(Judgement)
	Changed(workload string, change breaker.Change)
	// Forgotten says that the workload is no longer listed.
	Forgotten(workload string)
}

// A Ruling is one decision on Count requests for a worker.
type Ruling struct {
	Workload string
	Decision Decision
	Count    int
	// Rule is the refusal in words.
	Rule   string
	Waited time.Duration
	// Fleet says that the rule is the fleet's limit.
	Fleet bool
	// Released says that the admission is that of a parked worker, whose caller did not wait.
	Released bool
	// Observed says that a refusal was only noted, and the request went on.
	Observed bool
	// Trace is zero unless the decision is in a sampled trace.
	Trace trace.TraceID
}

// A Judgement is one verdict on one start.
type Judgement struct {
	Workload string
	Verdict  breaker.Verdict
	// Cause is the text of a failure, and Reason its short first part, such as "OOMKilled".
	// Neither quotes another program.
	Cause, Reason string
	Node          string
	// Image and Quota are those of a failure's cause.
	Image, Quota string
	// Took is the time since admission.
	Took  time.Duration
	Trace trace.TraceID
}

// AddObserver has the observer told of all that happens from now on.
func (c *Core) AddObserver(o Observer) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.observers.Store(new(append([]Observer{o}, *c.observers.Load()...)))
}

func (c *Core) tell(news func(Observer)) {
	for _, o := range *c.observers.Load() {
		news(o)
	}
}

const maxReasonBytes = 40

// An outbox keeps what was heard under a lock for the log and the observers, who get it in
// order once the locks are released.
type outbox struct {
	serving sync.Mutex
	mu      sync.Mutex
	news    []func()
}

func (o *outbox) post(tell func()) {
	o.mu.Lock()
	defer o.mu.Unlock()
	o.news = append(o.news, tell)
}

// serve returns when all that was posted has been told. Call it with no lock held.
func (o *outbox) serve() {
	o.serving.Lock()
	defer o.serving.Unlock()
	o.mu.Lock()
	news := o.news
	o.news = nil
	o.mu.Unlock()
	for _, tell := range news {
		tell()
	}
}

// CountCollapsed counts a request that was given the answer of another.
func (w *Workload) CountCollapsed(ctx context.Context) {
	w.rule(ctx, time.Now(), Ruling{Decision: Collapsed, Count: 1})
}

// CountCrowded counts a request that was refused before admission, for lack of room.
func (w *Workload) CountCrowded(ctx context.Context, limit error) {
	w.rule(ctx, time.Now(), Ruling{Decision: QueueFull, Rule: limit.Error(), Count: 1})
}

// rule counts, traces and announces a decision that took from began until now.
func (w *Workload) rule(ctx context.Context, began time.Time, r Ruling) {
	w.outbox.serve() // what led to the decision comes first
	w.mu.Lock()
	switch r.Decision {
	case Admitted:
		w.admitted += r.Count
	case Collapsed:
		w.collapsed += r.Count
	case Abandoned:
		w.abandoned += r.Count
	case Parked: // it is admitted in its turn
	default:
		w.refused += r.Count
	}
	w.mu.Unlock()
	w.announce(ctx, began, r)
}

func (w *Workload) announce(ctx context.Context, began time.Time, r Ruling) {
	r.Workload, r.Waited = w.name, time.Since(began)
	r.Trace = w.traceRuling(ctx, began, r)
	w.core.tell(func(o Observer) { o.Decided(r) })
}

// judgedLocked hears a trial's verdict, under the breaker's lock and the workload's.
func (s *Start) judgedLocked(verdict breaker.Verdict) {
	w, traced := s.workload, s.traced
	j := Judgement{Workload: w.name, Verdict: verdict, Node: s.placement.Node, Took: time.Since(s.admittedAt)}
	if verdict == breaker.Failed {
		j.Image, j.Quota = s.cause.Image, s.cause.Quota
		if s.keepEvidenceLocked(); s.cause.Withdrawing {
			w.nodeFailedAt = time.Now()
		} else {
			w.otherFailedAt = time.Now()
		}
		if j.Cause, j.Reason = s.cause.Text, s.cause.Reason; j.Reason == "" || len(j.Reason) > maxReasonBytes {
			j.Reason = "other"
		}
	}
	s.noteForFleetLocked(verdict)
	w.core.MarkUnsaved()
	w.outbox.post(func() {
		j.Trace = w.traceJudgement(j, s.admittedAt, traced.parent, traced.attributes)
		w.core.tell(func(o Observer) { o.Judged(j) })
		if verdict == breaker.Failed {
			w.reviewLine()
		}
	})
}

// changed runs under the breaker's lock, and perhaps on its timer, with no caller to serve the outbox.
func (w *Workload) changed(change breaker.Change) {
	w.core.MarkUnsaved()
	w.outbox.post(func() {
		w.reviewLine()
		w.links.changed(change)
		w.core.tell(func(o Observer) { o.Changed(w.name, change) })
	})
	w.logChange(change)
	go w.outbox.serve()
}

func (w *Workload) logChange(change breaker.Change) {
	level := slog.LevelInfo
	if change.To == breaker.Open || change.To == breaker.Exhausted {
		level = slog.LevelWarn
	}
	attrs := []slog.Attr{slog.String("from", string(change.From)), slog.String("to", string(change.To)), slog.String("cause", change.Cause)}
	if change.To == breaker.Open {
		attrs = append(attrs, slog.String("cooldown", change.Cooldown.Round(10*time.Millisecond).String()))
	}
	if w.core.Observing() {
		attrs = append(attrs, slog.String("mode", "observe"))
	}
	w.log(level, "state changed", attrs...)
}

// log may be called under any lock, as the line waits in the outbox.
func (w *Workload) log(level slog.Level, message string, attrs ...slog.Attr) {
	attrs = append([]slog.Attr{slog.String("workload", w.name)}, attrs...)
	w.outbox.post(func() { w.core.log.LogAttrs(context.Background(), level, message, attrs...) })
}
