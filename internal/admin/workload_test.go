package admin_test

import (
	"context"
	"encoding/json"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/rmproxy/rmproxy/internal/admin"
	"github.com/rmproxy/rmproxy/internal/admission"
	"github.com/rmproxy/rmproxy/internal/admission/blame"
)

// shown is what the page is told of its first workload.
type shown struct {
	State, Limit, Fault        string
	Limited                    bool
	AtCreate                   bool `json:"at_create"`
	Parked, Refused, Abandoned int
}

func (f fixture) firstCard() (card shown, held int) {
	f.tb.Helper()
	synctest.Wait()
	var view struct {
		Held  int
		Cards []shown
	}
	if err := json.NewDecoder(f.send("GET "+viewURL, remote).Body).Decode(&view); err != nil {
		f.tb.Fatal(err)
	}
	return view.Cards[0], view.Held
}

func (f fixture) wantCard(want shown, wantHeld int) {
	f.tb.Helper()
	got, held := f.firstCard()
	if got.Fault = ""; got != want || held != wantHeld {
		f.tb.Errorf("%+v and %d held, want %+v and %d", got, held, want, wantHeld)
	}
}

// create asks for a worker as a front does that can park it.
func (f fixture) create() *admission.Start {
	f.tb.Helper()
	start, err := f.workload("batch/etl").Admit(f.tb.Context(), admission.Request{CanPark: func(context.Context) bool { return true }})
	if err != nil {
		f.tb.Fatal(err)
	}
	if start.Parked() {
		start.AwaitRelease(time.Time{}, func() {})
	}
	return start
}

func TestPodsThatACoolDownParkedAreAtNoLimit(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		f := newFixtureWith(t, "limiter = { rate = '1/s', burst = 3 }", admin.Options{})
		f.trip("batch/etl")
		f.create()
		f.create()
		f.wantCard(shown{State: "open", Parked: 2}, 1)
		f.workload("batch/etl").Reset()
		f.wantCard(shown{State: "closed", Parked: 2}, 1)
		<-time.After(3 * time.Second)
		f.wantCard(shown{State: "closed"}, 0)
	})
}

func TestPodsThatACapParksAreHeldForAsLongAsItIsFull(t *testing.T) {
	for key, rule := range map[string]string{
		"max_live":     "limiter.max_live = 1 workers are starting or running",
		"max_starting": "limiter.max_starting = 1 workers are not yet running",
	} {
		synctest.Test(t, func(t *testing.T) {
			f := newFixtureWith(t, "limiter."+key+" = 1", admin.Options{})
			first := f.create()
			f.create()
			<-time.After(time.Minute)
			f.wantCard(shown{State: "closed", Limited: true, Limit: rule, Parked: 1}, 1)
			first.Report(admission.Event{Phase: admission.Succeeded})
			f.wantCard(shown{State: "closed"}, 0)
		})
	}
}

func TestACallerWhoHangsUpIsNoRefusal(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		f := newFixture(t, admin.Options{})
		f.trip("batch/etl")
		ctx, cancel := context.WithTimeout(t.Context(), time.Second)
		defer cancel()
		_, _ = f.workload("batch/etl").Admit(ctx, admission.Request{})
		f.workload("batch/etl").Reset()
		f.wantCard(shown{State: "closed", Abandoned: 1}, 0)
	})
}

func TestCreatesThatFailAreToldFromWorkersThatDo(t *testing.T) {
	for _, test := range []struct {
		workloads, words string
		suspects         blame.Scope
	}{
		{"batch/a", "its creates", blame.Template | blame.Namespace},
		{"batch/a batch/b", "the namespace", blame.Template | blame.Namespace},
		{"batch/a", "the API server", blame.Server},
	} {
		synctest.Test(t, func(t *testing.T) {
			f := newFixtureWith(t, "breaker.failures = 1", admin.Options{})
			for name := range strings.FieldsSeq(test.workloads) {
				request := admission.Request{Server: "api", Namespace: "batch", DryRun: func(context.Context) *blame.Cause { return nil }}
				start, err := f.workload(name).Admit(t.Context(), request)
				if err != nil {
					t.Fatal(err)
				}
				start.Report(admission.Event{Phase: admission.Failed, Cause: blame.Cause{Text: "no", Suspects: test.suspects, AtCreate: true}})
			}
			if card, _ := f.firstCard(); !card.AtCreate || !strings.HasPrefix(card.Fault, test.words) {
				t.Errorf("%+v: the page is told %+v", test, card)
			}
		})
	}
}

func TestAPauseHidesNothing(t *testing.T) {
	const suspects = `"suspects":[{"kind":"node","name":"node-7"},{"kind":"image","name":"worker:1"}]`
	for toml, beneath := range map[string]string{"": "open", "breaker.budget = 2": "exhausted"} {
		synctest.Test(t, func(t *testing.T) {
			f := newFixtureWith(t, toml, admin.Options{})
			since := `"held_since":"` + time.Now().Format(time.RFC3339)
			f.trip("batch/etl")
			<-time.After(time.Second)
			for _, step := range []struct{ request, has, lacks string }{
				{"POST " + api + "/batch/etl/pause", `"after_resume":"` + beneath, `"next_probe"`},
				{"GET " + api, since, `"state":"` + beneath},
				{"GET " + api, suspects, `"budget_left":2`},
				{"POST " + api + "/batch/etl/reset", `"after_resume":"closed"`, "suspects"},
				{"GET " + viewURL, `"from":"paused","state":"paused","text":"reset by request"`, "suspects"},
				{"POST " + api + "/batch/etl/resume", `"state":"closed"`, "held_since"},
			} {
				if body := f.send(step.request, local).Body.String(); !strings.Contains(body, step.has) || strings.Contains(body, step.lacks) {
					t.Errorf("%+v: got %s", step, body)
				}
			}
		})
	}
}
