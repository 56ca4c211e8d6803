package scheduler

import (
	"slices"
	"testing"

	"github.com/rmproxy/rmproxy/internal/front/yarn/hrpc"
)

// Opportunistic containers, and a scheduler with threads of its own, can be this quick.
func TestGrantsInTheReplyToTheirAskStarveNobody(t *testing.T) {
	inBubble(t, nil, func(f *fixture) {
		f.master.call = func(call hrpc.Call) (hrpc.Reply, error) {
			return f.front.Handle(f.identifier(), call, func(call hrpc.Call) (hrpc.Reply, error) {
				reply, err := f.cluster.invoke(call)
				f.cluster.tick()
				reply.Body, f.cluster.news = slices.Concat(reply.Body, f.cluster.news), nil
				return reply, err
			})
		}
		f.master.want(100, small)
		f.run(10)
		f.check(len(f.master.workers) == 100 && f.cluster.granted == 100)
	})
}

func TestReleaseOfAnotherWorkerDoesNotEndATrial(t *testing.T) {
	inBubble(t, nil, func(f *fixture) {
		f.master.forgetful = true // it leaves the counting down to the server
		f.master.want(16, small)
		f.run(20)
		f.master.table[small] = 0
		f.master.want(17, small)
		f.run(4)
		f.check(len(f.master.workers) == 18) // the rise, and one on trial
		f.releaseWorker(1)
		f.run(20)
		f.check(len(f.master.workers) == 32)
	})
}

// The server may grant more than its row holds, from a count that has since been overwritten.
func TestContainersThatWereInDoubtAreFollowed(t *testing.T) {
	for name, tc := range map[string]struct{ wanted, failed int }{"used": {17, 5}, "handed back": {1, 1}} {
		t.Run(name, func(t *testing.T) {
			inBubble(t, nil, func(f *fixture) {
				f.master.forgetful = true
				f.master.want(16, small)
				f.run(20)
				f.master.table[small] = 17 - tc.wanted
				f.master.want(tc.wanted, small)
				f.master.heartbeat()
				f.check(f.cluster.pending() == 1)
				for s, row := range f.cluster.rows {
					f.cluster.rows[s] = row.WithInt(askCount, 5)
				}
				f.cluster.tick()
				f.cluster.capacity = 0
				f.run(2)
				f.cluster.fresh, f.cluster.fault = []int64{17, 18, 19, 20, 21}, everywhere
				f.run(20)
				f.check(f.cluster.granted == 21 && f.status().Failed == tc.failed)
			})
		})
	}
}

func TestHugeAskIsFollowedInPartAndMetInFull(t *testing.T) {
	inBubble(t, func(f *fixture) { f.policy.Limiter.Rate, f.policy.Limiter.Burst = 4000, 4000 }, func(f *fixture) {
		f.cluster.capacity = 0
		f.master.want(maxAsked+100, small)
		f.run(8)
		f.check(f.status().Starting == maxAsked && f.cluster.pending() == maxAsked)
		f.cluster.capacity = 2 * maxAsked
		f.run(4)
		f.check(len(f.master.workers) == maxAsked+100)
	})
}

func TestObserveModeShowsTheServerAllDemandAndKeepsNoneOfIt(t *testing.T) {
	inBubble(t, func(f *fixture) { f.observing = true }, func(f *fixture) {
		f.master.forgetful = true
		f.restartProxy() // so that it rewrites
		f.master.want(16, small)
		f.run(5)
		f.cluster.capacity = 0
		f.master.want(300_000, small)
		f.run(1)
		f.check(f.cluster.pending() == 300_016 && f.status().Admitted+f.status().Refused == 16)
		f.core.SetObserving(false)
		f.run(1)
		f.check(f.cluster.pending() == 50)
	})
}

func TestMaxStartingBoundsTheAsksThatWaitForCapacity(t *testing.T) {
	inBubble(t, func(f *fixture) { f.policy.MaxStarting = 60 }, func(f *fixture) {
		f.cluster.capacity = 0
		f.master.want(1000, small)
		f.run(200)
		f.cluster.capacity, f.cluster.fault = 1000, everywhere
		f.run(8)
		f.check(f.cluster.granted == 60)
	})
}

func TestKindsPastTheLimitPassUnpaced(t *testing.T) {
	inBubble(t, nil, func(f *fixture) {
		workload, _ := f.core.Find(f.status().Name)
		d := newRequestTable(workload)
		for i := range maxKinds + 1 {
			ask := askFor(anyNode, small, 1).Message(requestAsk).WithInt(askRequestID, int64(i))
			if passed, _ := d.absorb(ask, false); (passed != nil) != (i == maxKinds) {
				f.t.Fatalf("kind %d: passed on %v", i+1, passed)
			}
		}
	})
}
