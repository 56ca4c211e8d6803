package admission_test

import (
	"log/slog"
	"testing"
	"time"

	"github.com/rmproxy/rmproxy/breaker"
	"github.com/rmproxy/rmproxy/internal/admission"
	"github.com/rmproxy/rmproxy/internal/admission/blame"
)

// A worker's age on its node is judged in an outage, and so must be known however its node was learnt.
func TestRestoredWorkerThatFailsInAnOutageHasAnAge(t *testing.T) {
	for _, savedNode := range []string{"", "n1"} {
		inBubble(t, "breaker.failures = 1", func(f *fixture) {
			core := admission.New(policies(t, "breaker.failures = 1"), slog.New(slog.DiscardHandler))
			starts, err := core.Restore([]admission.Snapshot{{
				Name: f.Name(), Profile: admission.Generic, Breaker: breaker.Snapshot{State: breaker.Closed},
				Starts: []admission.StartSnapshot{{Worker: admission.Worker{ID: "w"}, Node: savedNode, Trial: breaker.TrialSnapshot{Variant: image}}},
			}})
			if err != nil {
				t.Fatal(err)
			}
			start := starts[""][0].Start
			start.Report(admission.Event{Phase: admission.Running, Node: "n1"})
			f.Workload, _ = core.Find(f.Name())
			f.Steer(blame.Cluster{Hindsight: true, Failures: 2, BanFor: time.Minute, MaxShare: 0.25})
			start.Report(admission.Event{Phase: admission.Crashed, Cause: blame.Cause{Suspects: blame.Template | blame.Node}})
			pass(time.Second)
			f.wantCounts(0, 0, 1)
		})
	}
}
