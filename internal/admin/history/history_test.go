package history

import (
	"fmt"
	"slices"
	"testing"
	"testing/synctest"
	"time"

	"github.com/google/go-cmp/cmp"
	"github.com/google/go-cmp/cmp/cmpopts"
	"go.opentelemetry.io/otel/trace"

	"github.com/rmproxy/rmproxy/breaker"
	"github.com/rmproxy/rmproxy/internal/admission"
)

const job = "batch/etl"

func fail(r *Recorder, cause, node string) {
	r.Judged(admission.Judgement{Workload: job, Verdict: breaker.Failed, Cause: cause, Node: node})
}

func want[T Chart | []Entry | []Node](t *testing.T, got, want T) {
	t.Helper()
	if diff := cmp.Diff(want, got, cmpopts.IgnoreFields(Entry{}, "First", "At")); diff != "" {
		t.Errorf("(-want +got):\n%s", diff)
	}
}

func TestChart(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r := new(Recorder)
		r.Decided(admission.Ruling{Workload: job, Decision: admission.Admitted, Count: 3})
		r.Decided(admission.Ruling{Workload: job, Decision: admission.Collapsed, Count: 1})
		r.Judged(admission.Judgement{Workload: job, Verdict: breaker.Started})
		time.Sleep(2 * Step)
		fail(r, "Error", "")
		r.Decided(admission.Ruling{Workload: job, Decision: admission.CoolingDown, Count: 7})
		r.Decided(admission.Ruling{Workload: job, Decision: admission.Parked, Count: 4})
		r.Decided(admission.Ruling{Workload: job, Decision: admission.Abandoned, Count: 2})
		time.Sleep(Step)
		want(t, r.Read(job).Chart, Chart{
			Admitted: []int{3, 0, 0, 0}, Refused: []int{0, 0, 7, 0}, Failed: []int{0, 0, 1, 0},
			Parked: []int{0, 0, 4, 0}, Abandoned: []int{0, 0, 2, 0}, ParkedInAll: 4,
		})

		time.Sleep(15 * time.Minute)
		want(t, r.Read(job).Chart, Chart{ParkedInAll: 4})
	})
}

func TestRunsAreFolded(t *testing.T) {
	r := new(Recorder)
	fail(r, "OOMKilled", "a")
	fail(r, "OOMKilled", "b")
	fail(r, "OOMKilled", "b")
	r.Changed(job, breaker.Change{To: breaker.Open, Cause: "OOMKilled"})
	r.Decided(admission.Ruling{Workload: job, Decision: admission.CoolingDown, Count: 2, Rule: "in 9s", Trace: trace.TraceID{1}})
	r.Decided(admission.Ruling{Workload: job, Decision: admission.CoolingDown, Count: 1, Rule: "in 8s"})
	r.Decided(admission.Ruling{Workload: job, Decision: admission.CoolingDown, Count: 1, Rule: "in 7s", Observed: true})

	want(t, r.Read(job).Failures, []Entry{{ID: 2, Count: 2, Text: "OOMKilled", Node: "b"}, {ID: 1, Count: 1, Text: "OOMKilled", Node: "a"}})
	want(t, r.Read(job).Decisions, []Entry{
		{ID: 5, Count: 1, Decision: admission.CoolingDown, Text: "in 7s", Observed: true},
		{ID: 4, Count: 3, Decision: admission.CoolingDown, Text: "in 8s", Trace: trace.TraceID{1}.String()},
	})
}

func TestNoFloodHidesTheStoryOfAnOutage(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r, state, began := new(Recorder), breaker.Closed, time.Now()
		move := func(to breaker.State) {
			r.Changed(job, breaker.Change{From: state, To: to})
			state = to
			for range 20 {
				r.Decided(admission.Ruling{Workload: job, Decision: admission.Admitted, Count: 1})
				r.Decided(admission.Ruling{Workload: job, Decision: admission.CoolingDown, Count: 1})
			}
			time.Sleep(time.Minute)
		}
		move(breaker.Open)
		for range 100 {
			move(breaker.Recovering)
			move(breaker.Open)
		}
		move(breaker.Paused)
		if since := r.Outline(job).HeldSince; !since.Equal(began) {
			t.Errorf("held since %v, want %v", since, began)
		}
		move(breaker.Recovering)
		move(breaker.Closed)

		var story []string
		report := r.Read(job)
		for _, e := range slices.Concat(report.Changes, report.Decisions) {
			story = append(story, fmt.Sprintf("%s%s x%d, %v to %v", e.State, e.Decision, e.Count, e.First.Sub(began).Minutes(), e.At.Sub(began).Minutes()))
		}
		if diff := cmp.Diff([]string{
			"closed x1, 203 to 203", "recovering x1, 202 to 202", "paused x1, 201 to 201", "open x100, 1 to 200", "open x1, 0 to 0",
			"cooling-down x20, 203 to 203", "admitted x20, 203 to 203", "cooling-down x4060, 0 to 202", "admitted x4060, 0 to 202",
		}, story); diff != "" {
			t.Errorf("(-want +got):\n%s", diff)
		}
	})
}

func TestReleasesAreKeptApartFromOtherAdmissions(t *testing.T) {
	r := new(Recorder)
	for _, released := range []bool{true, true, false} {
		r.Decided(admission.Ruling{Workload: job, Decision: admission.Admitted, Count: 1, Released: released})
	}
	want(t, r.Read(job).Decisions, []Entry{
		{ID: 2, Count: 1, Decision: admission.Admitted}, {ID: 1, Count: 2, Decision: admission.Admitted, Released: true},
	})
}

func TestNodesAreThoseOfTheLatestOutage(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r := new(Recorder)
		for _, node := range []string{"b", "a", "", "b"} {
			fail(r, "Error", node)
		}
		r.Changed(job, breaker.Change{To: breaker.Open})
		time.Sleep(2 * calm) // a long cool-down is no calm
		fail(r, "Error", "c")
		want(t, r.Read(job).Nodes, []Node{{"b", 2}, {"a", 1}, {"c", 1}})

		r.Judged(admission.Judgement{Workload: job, Verdict: breaker.Started, Node: "b"})
		r.Judged(admission.Judgement{Workload: job, Verdict: breaker.TakenBack, Node: "c"})
		want(t, r.Read(job).Nodes, []Node{{"a", 1}})
		fail(r, "Error", "b") // it ran, and crashed
		want(t, r.Read(job).Nodes, []Node{{"b", 3}, {"a", 1}})

		r.Changed(job, breaker.Change{From: breaker.Recovering, To: breaker.Closed})
		fail(r, "Error", "d")
		want(t, r.Read(job).Nodes, []Node{{"d", 1}})
		time.Sleep(2 * calm)
		want(t, r.Read(job).Nodes, nil)
	})
}

func TestLimitLapses(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r := new(Recorder)
		r.Decided(admission.Ruling{Workload: job, Decision: admission.RateLimited, Count: 1, Rule: "the rate"})
		for _, decision := range []admission.Decision{admission.Paused, admission.Parked, admission.Abandoned} {
			r.Decided(admission.Ruling{Workload: job, Decision: decision, Count: 1, Rule: "no limit"})
		}
		before := r.Outline(job).Limit
		time.Sleep(limitLasts)
		if after := r.Outline(job).Limit; before != "the rate" || after != "" {
			t.Errorf("the limit was %q and then %q, want the rate and then none", before, after)
		}
	})
}

func TestBounds(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r := new(Recorder)
		for i := range 2 * maxSteps {
			fail(r, "Error", fmt.Sprint("node-", i))
			r.Changed(job, breaker.Change{To: breaker.Exhausted})
			time.Sleep(Step)
		}
		for i := range 10 * maxRecords {
			r.Decided(admission.Ruling{Workload: fmt.Sprint("busy/", i), Decision: admission.Admitted, Count: 1})
		}
		rec := r.records[job]
		if rec == nil {
			t.Fatal("healthy workloads pushed out the one that is held back")
		}
		got := [...]int{len(r.records), len(rec.series), len(rec.changes), len(rec.failures), len(rec.nodes)}
		if want := [...]int{maxRecords, maxSteps, maxChanges, maxEntries, maxNodes}; got != want {
			t.Errorf("records, buckets, changes, failures and nodes = %v, want %v", got, want)
		}
		if r.Forgotten(job); r.records[job] != nil {
			t.Error("a forgotten workload is still on record")
		}
	})
}
