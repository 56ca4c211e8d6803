package history

import (
	"cmp"
	"slices"
	"time"

	"go.opentelemetry.io/otel/trace"

	"github.com/rmproxy/rmproxy/breaker"
	"github.com/rmproxy/rmproxy/internal/admission"
)

const (
	maxEntries = 8 // of decisions, and of failures
	maxChanges = 16
	maxNodes   = 16
	// calm is the quiet after which an event begins a new run, and a node is no longer said to fail.
	calm = 5 * time.Minute
	// limitLasts bridges the gaps between the retries of a client that a limit refuses.
	limitLasts = 15 * time.Second
)

// A Report is one workload's recent past.
type Report struct {
	Chart Chart `json:"chart"`
	// The lists are newest first. Changes of state have their own, which no flood of requests can fill.
	Changes   []Entry `json:"changes,omitempty"`
	Decisions []Entry `json:"decisions,omitempty"`
	Failures  []Entry `json:"failures,omitempty"`
	// Nodes are those that have failed a start and run none since, worst first.
	Nodes []Node `json:"nodes,omitempty"`
}

// An Outline is what the past says of a workload's present.
type Outline struct {
	// HeldSince is when the state ceased to be closed.
	HeldSince time.Time
	// Limit is the rule of a limiter that refused it a moment ago.
	Limit string
	// Image and Quota are those of the latest failure, and Node is set if no other node fails.
	Image, Quota, Node string
}

// An Entry is a run of like events, from First to At. Text and Trace are those of the latest.
type Entry struct {
	// ID stays the same while the run grows.
	ID    int       `json:"id"`
	First time.Time `json:"first"`
	At    time.Time `json:"at"`
	Count int       `json:"count"`
	// Decision is set for a decision, From and State for a change of state, and none for a failure.
	Decision admission.Decision `json:"decision,omitempty"`
	Observed bool               `json:"observed,omitempty"`
	Released bool               `json:"released,omitempty"`
	From     breaker.State      `json:"from,omitempty"`
	State    breaker.State      `json:"state,omitempty"`
	Text     string             `json:"text,omitempty"`
	Node     string             `json:"node,omitempty"`
	Trace    string             `json:"trace,omitempty"`
}

// A Node is a machine on which starts have failed.
type Node struct {
	Name   string `json:"name"`
	Failed int    `json:"failed"`
}

// A nodeRecord keeps its count when a worker runs, since that one may yet crash.
type nodeRecord struct {
	Node
	failedAt time.Time
	ranSince bool
}

// A record is all that is kept of one workload. Its lists are oldest first.
type record struct {
	now                          time.Time // of the latest event
	series                       series
	changes, decisions, failures []Entry
	lastID                       int
	sealedID                     int // decisions up to this one precede the latest hold or recovery, and grow no more
	nodes                        []nodeRecord
	heldSince                    time.Time // zero while the state is closed
	image, quota                 string
	parkedInAll                  int
	limit                        string
	limitedAt                    time.Time
}

func (r *record) decided(ruling admission.Ruling) {
	switch ruling.Decision {
	case admission.Admitted:
		r.series.at(r.now).admitted += ruling.Count
	case admission.Collapsed:
	case admission.Parked:
		r.series.at(r.now).parked += ruling.Count
		r.parkedInAll += ruling.Count
	case admission.Abandoned:
		r.series.at(r.now).abandoned += ruling.Count
	case admission.CoolingDown, admission.BudgetExhausted, admission.Paused:
		r.series.at(r.now).refused += ruling.Count
	default:
		r.series.at(r.now).refused += ruling.Count
		r.limit, r.limitedAt = ruling.Rule, r.now
	}
	// The rule is not compared, since it may hold a countdown.
	entry := Entry{
		Decision: ruling.Decision, Observed: ruling.Observed, Released: ruling.Released, Count: ruling.Count, Text: ruling.Rule, Trace: hex(ruling.Trace),
	}
	r.decisions = r.fold(r.decisions, entry, func(e Entry) bool {
		return e.ID > r.sealedID && e.Decision == entry.Decision && e.Observed == entry.Observed && e.Released == entry.Released
	})
}

func (r *record) failed(j admission.Judgement) {
	r.series.at(r.now).failed++
	r.image, r.quota = j.Image, j.Quota
	r.failures = r.fold(r.failures, Entry{Count: 1, Text: j.Cause, Node: j.Node, Trace: hex(j.Trace)},
		func(e Entry) bool { return e.Text == j.Cause && e.Node == j.Node })
	if j.Node == "" {
		return
	}
	r.nodes = slices.DeleteFunc(r.nodes, r.lapsed)
	node := nodeRecord{Node: Node{Name: j.Node, Failed: 1}, failedAt: r.now}
	if i := r.indexOf(j.Node); i >= 0 {
		node.Failed += r.nodes[i].Failed
		r.nodes = slices.Delete(r.nodes, i, i+1)
	}
	r.nodes = push(r.nodes, node, maxNodes)
}

func (r *record) startedOn(node string) {
	if i := r.indexOf(node); i >= 0 {
		r.nodes[i].ranSince = true
	}
}

func (r *record) indexOf(node string) int {
	return slices.IndexFunc(r.nodes, func(n nodeRecord) bool { return n.Name == node })
}

// lapsed is false for a failure of the present outage, where a long cool-down is no calm.
func (r *record) lapsed(n nodeRecord) bool {
	return cmp.Or(r.heldSince, time.Now()).Sub(n.failedAt) > calm
}

func (r *record) changed(change breaker.Change) {
	switch {
	case change.To == breaker.Closed:
		r.heldSince, r.sealedID = time.Time{}, r.lastID
		if change.From != breaker.Paused {
			r.nodes = nil // the outage is over, on those that no probe has tried too
		}
	case !r.held():
		r.heldSince, r.sealedID = r.now, r.lastID
	}

	r.lastID++
	entry := Entry{ID: r.lastID, First: r.now, At: r.now, Count: 1, From: change.From, State: change.To, Text: change.Cause}
	// A failed probe takes the place of its own beginning, and joins those before it.
	if change.From == breaker.Recovering && change.To == breaker.Open {
		if began, ok := r.popChange(breaker.Open, breaker.Recovering); ok {
			entry.First = began.First
		}
		if run, ok := r.popChange(breaker.Recovering, breaker.Open); ok {
			entry.ID, entry.First, entry.Count = run.ID, run.First, run.Count+1
		}
	}
	r.changes = push(r.changes, entry, maxChanges)
}

// popChange takes out the latest change, if it is this one.
func (r *record) popChange(from, to breaker.State) (latest Entry, ok bool) {
	n := len(r.changes) - 1
	if n < 0 || r.changes[n].From != from || r.changes[n].State != to {
		return Entry{}, false
	}
	latest, r.changes = r.changes[n], r.changes[:n]
	return latest, true
}

// fold adds an entry to the run of its like, though others have come between, or else begins one.
func (r *record) fold(list []Entry, entry Entry, like func(Entry) bool) []Entry {
	entry.First, entry.At = r.now, r.now
	for i, run := range slices.Backward(list) {
		if r.now.Sub(run.At) <= calm && like(run) {
			entry.ID, entry.First, entry.Count, entry.Trace = run.ID, run.First, run.Count+entry.Count, cmp.Or(entry.Trace, run.Trace)
			list[i] = entry
			return list
		}
	}
	r.lastID++
	entry.ID = r.lastID
	return push(list, entry, maxEntries)
}

func hex(id trace.TraceID) string {
	if !id.IsValid() {
		return ""
	}
	return id.String()
}

func (r *record) held() bool { return !r.heldSince.IsZero() }

func (r *record) dullerThan(other *record) bool {
	if r.held() != other.held() {
		return other.held()
	}
	return r.now.Before(other.now)
}

func (r *record) failingNodes() (failing []Node) {
	for _, n := range r.nodes {
		if !n.ranSince && !r.lapsed(n) {
			failing = append(failing, n.Node)
		}
	}
	slices.SortFunc(failing, func(a, b Node) int { return cmp.Or(b.Failed-a.Failed, cmp.Compare(a.Name, b.Name)) })
	return failing
}

func (r *record) outline() Outline {
	outline := Outline{HeldSince: r.heldSince, Image: r.image, Quota: r.quota}
	if time.Since(r.limitedAt) < limitLasts {
		outline.Limit = r.limit
	}
	if failing := r.failingNodes(); len(failing) == 1 {
		outline.Node = failing[0].Name
	}
	return outline
}

func (r *record) report() Report {
	report := Report{
		Chart: r.series.chart(time.Now()), Nodes: r.failingNodes(),
		Changes: newestFirst(r.changes), Decisions: newestFirst(r.decisions), Failures: newestFirst(r.failures),
	}
	report.Chart.ParkedInAll = r.parkedInAll
	return report
}

func newestFirst(list []Entry) []Entry {
	list = slices.Clone(list)
	slices.Reverse(list)
	return list
}

// push appends to a list, whose first item makes room if it is full.
func push[T Entry | nodeRecord | bucket](list []T, item T, limit int) []T {
	if len(list) == limit {
		list = slices.Delete(list, 0, 1)
	}
	return append(list, item)
}
