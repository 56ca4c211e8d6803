package admission_test

import (
	"fmt"
	"log/slog"
	"strings"
	"testing"
	"time"

	"github.com/rmproxy/rmproxy/breaker"
	"github.com/rmproxy/rmproxy/internal/admission"
)

// run has n workers run, and returns those that are followed.
func (f *fixture) run(n int) (followed []*admission.Start) {
	f.t.Helper()
	for i, start := range f.admit(n) {
		start.Foresee(admission.Worker{Clue: "soon"})
		start.SetWorker(admission.Worker{ID: fmt.Sprint(i)})
		if start.Report(admission.Event{Phase: admission.Running}); !start.Unfollowed() {
			followed = append(followed, start)
		}
	}
	return followed
}

func TestWorkersPastTheLimitStartButAreNotFollowed(t *testing.T) {
	inBubble(t, "", func(f *fixture) {
		f.core.SetMaxWorkers(3)
		followed := f.run(5)
		if s := f.Status(); len(followed) != 3 || len(f.core.Snapshots()[0].Starts) != 3 || s.Admitted != 5 || s.Running != 3 || s.Starting+s.Failed != 0 {
			t.Fatalf("%d are followed: %+v", len(followed), s)
		}
		if got := strings.Count(f.log.String(), "too many workers"); got != 1 {
			t.Errorf("%d warnings in %s", got, &f.log)
		}
		followed[0].Report(admission.Event{Phase: admission.Gone})
		followed[1].SetWorker(admission.Worker{})
		if got := len(f.run(3)); got != 2 {
			t.Errorf("%d have taken two places", got)
		}
	})
}

func TestAProbeThatIsNotFollowedEndsItsOutage(t *testing.T) {
	inBubble(t, "", func(f *fixture) {
		f.core.SetMaxWorkers(1)
		f.run(1)
		f.admit(5, admission.Failed)
		pass(time.Minute)
		if state := f.Status().State; state == breaker.Closed || len(f.run(1)) > 0 {
			t.Fatalf("the state was %s, or the probe is followed", state)
		}
		if pass(5 * time.Minute); f.Status().State != breaker.Closed {
			t.Errorf("%+v", f.Status())
		}
	})
}

func TestAllStoredWorkersAreRestoredWhateverTheLimit(t *testing.T) {
	inBubble(t, "", func(f *fixture) {
		f.run(5)
		core := admission.New(policies(t, ""), slog.New(slog.DiscardHandler))
		core.SetMaxWorkers(3)
		restored, err := core.Restore(f.core.Snapshots())
		if err != nil {
			t.Fatal(err)
		}
		f.Workload, _ = core.Find(f.Name())
		for _, saved := range restored[""] {
			saved.Start.SetWorker(saved.Worker)
			saved.Start.Report(admission.Event{Phase: admission.Running})
		}
		if added, kept := len(f.run(1)), len(core.Snapshots()[0].Starts); added != 0 || kept != 5 {
			t.Errorf("%d are added, and %d kept", added, kept)
		}
	})
}
