package scheduler

import (
	"bytes"
	"slices"
	"strings"
	"testing"

	"github.com/rmproxy/rmproxy/breaker"
	"github.com/rmproxy/rmproxy/internal/front/yarn/hrpc"
)

func (f *fixture) restartWithState() {
	workloads := f.core.Snapshots()
	front, err := f.front.Snapshot()
	if err != nil {
		f.t.Fatal(err)
	}
	f.restartProxy()
	starts, err := f.core.Restore(workloads)
	if err != nil {
		f.t.Fatal(err)
	}
	if err := f.front.Restore(front, starts[Name]); err != nil {
		f.t.Fatal(err)
	}
}

func TestStateCarriesTheCooldownAndCountsContainersThatFailedMeanwhile(t *testing.T) {
	inBubble(t, nil, func(f *fixture) {
		f.cluster.fault = everywhere
		f.master.want(8, small)
		f.run(2) // granted, and failed without the proxy having heard
		f.restartWithState()
		f.run(4)
		f.check(f.status().Failed == 8 && f.status().State == breaker.Open)
		f.restartWithState()
		f.run(5)
		f.check(f.status().Failed == 8 && f.cluster.granted == 8)
		f.cluster.fault = nil
		f.run(60)
		f.check(len(f.master.workers) == 8 && f.cluster.granted == 16 && f.status().State == breaker.Closed)
	})
}

func TestStateTellsALifetimeTotalFromDemandAndLiftsBans(t *testing.T) {
	inBubble(t, nil, func(f *fixture) {
		f.master.forgetful = true
		f.cluster.fault = func(node string) (int64, bool) { return 1, node == "n2" }
		f.master.want(16, small)
		f.run(40)
		surplus := f.master.surplus
		f.restartWithState()
		f.run(30)
		f.check(len(f.master.workers) == 16 && f.master.surplus == surplus+1 && f.cluster.blacklist["n2"])
		f.run(300)
		f.check(!f.cluster.blacklist["n2"])
	})
}

func TestObserveModeChangesNoByteUntilItIsTurnedOff(t *testing.T) {
	inBubble(t, func(f *fixture) { f.observing, f.policy.Breaker.Budget, f.settings.FailOnBudget = true, 100, true }, func(f *fixture) {
		f.master.call = func(call hrpc.Call) (hrpc.Reply, error) {
			var sent hrpc.Call
			var answer hrpc.Reply
			reply, err := f.front.Handle(f.identifier(), call, func(c hrpc.Call) (_ hrpc.Reply, err error) {
				sent = c
				answer, err = f.cluster.invoke(c)
				return answer, err
			})
			f.check(!f.core.Observing() || bytes.Equal(sent.Body, call.Body) && bytes.Equal(reply.Body, answer.Body))
			return reply, err
		}
		f.cluster.fault = everywhere
		f.master.want(8, small)
		f.run(30)
		flood := f.cluster.granted
		f.check(flood == 80 && f.status().Failed == 80 && f.status().Admitted < 18 && f.status().Admitted+f.status().Refused == 80)

		f.core.SetObserving(false)
		f.run(30)
		f.check(f.cluster.granted <= flood+2)
		f.cluster.fault = nil
		f.run(100)
		f.check(len(f.master.workers) == 8)
	})
}

func TestObserveModeFollowsEveryContainer(t *testing.T) {
	observing := func(f *fixture) { f.observing = true }
	t.Run("of a rising ask", func(t *testing.T) {
		inBubble(t, observing, func(f *fixture) {
			f.master.want(4, small)
			f.run(2)
			f.master.want(8, small)
			f.run(60)
			f.check(f.status().Started == len(f.master.workers))
			for _, a := range f.front.attempts {
				f.check(len(a.requests.active) == 0)
			}
		})
	})
	t.Run("of a second size", func(t *testing.T) {
		inBubble(t, observing, func(f *fixture) {
			f.master.want(2, small)
			f.run(10)
			f.cluster.fault = everywhere
			f.master.want(4, large)
			f.run(30)
			f.check(f.status().Failed > 30 && f.status().State != breaker.Closed)

			f.core.SetObserving(false)
			f.cluster.fault = nil
			f.run(200)
			f.check(len(f.master.workers) == 6)
		})
	})
}

func TestInvalidAskSeenInObserveModeIsNotRepeatedLater(t *testing.T) {
	inBubble(t, func(f *fixture) { f.observing = true }, func(f *fixture) {
		f.master.want(2, small)
		f.run(10)
		f.master.extra = askFor(anyNode, 1<<30, 1)
		f.run(10)
		f.core.SetObserving(false)
		f.master.want(6, small)
		f.run(60)
		f.check(len(f.master.workers) == 8)
	})
}

func TestStateLetsObserveModeLeaveAMasterAloneAcrossARestart(t *testing.T) {
	inBubble(t, func(f *fixture) { f.observing = true }, func(f *fixture) {
		f.master.want(2, small)
		f.run(5)
		f.restartWithState()
		f.master.want(3, small)
		f.run(5)
		f.check(f.master.id == 10 && f.log.Len() == 0 && f.status().Started == 5)

		f.observing = false
		f.restartWithState()
		f.master.want(100, small)
		f.run(4)
		f.check(f.cluster.granted < 80)
		f.run(10)
		f.check(len(f.master.workers) == 105)
	})
}

func TestTurningObserveModeOnLetsHeldDemandGo(t *testing.T) {
	inBubble(t, nil, func(f *fixture) {
		f.run(1)
		workload, _ := f.core.Find(f.status().Name)
		workload.Pause()
		f.master.want(8, small)
		f.run(5)
		f.check(f.cluster.granted == 0)
		f.core.SetObserving(true)
		f.run(3)
		f.check(len(f.master.workers) == 8)
	})
}

func TestContainerHasOneTraceAndAnIdleHeartbeatNone(t *testing.T) {
	inBubble(t, nil, func(f *fixture) {
		f.master.idle, f.cluster.fault = true, everywhere
		f.master.want(1, small)
		f.run(60)
		var names []string
		spans := f.spans.Ended()
		for _, span := range spans {
			names = append(names, span.Name())
			f.check(span.SpanContext().TraceID() == spans[0].SpanContext().TraceID())
		}
		f.check(slices.Equal(names, []string{"admit", "allocate", "container", "worker failed"}))
		var values []string
		for _, a := range spans[3].Attributes() {
			values = append(values, " "+a.Value.String())
		}
		text := strings.Join(values, "")
		f.check(strings.Contains(text, " n2:8041 exit status -1000: a file") && strings.Contains(text, " container_1700000000000_0007_01_000001"))
	})
}
