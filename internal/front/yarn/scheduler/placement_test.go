package scheduler

import (
	"slices"
	"testing"
)

// inEachStyle pairs each handler with the masters that work under it without the proxy.
func inEachStyle(t *testing.T, test func(*fixture)) {
	t.Helper()
	for name, style := range map[string]struct{ batching, onlyLosses bool }{
		"totals to the scheduler": {}, "losses to the scheduler": {onlyLosses: true}, "losses to the processor": {true, true},
	} {
		t.Run(name, func(t *testing.T) {
			inBubble(t, nil, func(f *fixture) {
				f.cluster.batching, f.master.places, f.master.onlyLosses = style.batching, true, style.onlyLosses
				test(f)
			})
		})
	}
}

func TestSchedulingRequestsArePacedAndMetExactly(t *testing.T) {
	inEachStyle(t, func(f *fixture) {
		f.master.want(200, small)
		for second := range 30 {
			f.run(1)
			f.check(f.cluster.granted <= 50+10*second)
		}
		f.check(len(f.master.workers) == 200 && f.cluster.granted == 200 && f.status().Started == 200 && len(f.master.exceptions) == 0)
	})
}

func TestSchedulingRequestsAreHeldInAnOutageAndNoneIsLost(t *testing.T) {
	for name, midway := range map[string]func(*fixture){
		"alone":           func(*fixture) {},
		"with a failover": func(f *fixture) { f.cluster.failOver() },
		"with a restart":  (*fixture).restartWithState,
	} {
		t.Run(name, func(t *testing.T) {
			inEachStyle(t, func(f *fixture) {
				f.cluster.fault = everywhere
				f.master.want(8, small)
				f.run(40)
				midway(f)
				f.run(40)
				f.check(f.cluster.granted <= 14 && f.status().Failed >= 12)
				f.cluster.fault = nil
				f.run(40)
				f.check(len(f.master.workers) == 8 && f.master.surplus == 0 && f.cluster.pending() == 0)
			})
		})
	}
}

func TestAsksAndSchedulingRequestsInOneHeartbeatAreBothMet(t *testing.T) {
	inBubble(t, nil, func(f *fixture) {
		f.master.want(2, small)
		f.master.target[large], f.master.extra, f.master.forgetful = 3, placementFor(large, 3), true
		f.run(5)
		f.check(f.master.count(small) == 2 && f.master.count(large) == 3 && len(f.master.requestIDs) == 1)
	})
}

func TestNegativeSchedulingRequestBecomesZero(t *testing.T) {
	inBubble(t, nil, func(f *fixture) {
		f.master.extra = placementFor(small, -3)
		f.run(2)
		f.check(len(f.cluster.rows) == 1 && f.cluster.pending() == 0)
	})
}

func TestRejectedSchedulingRequestIsLeftToTheMaster(t *testing.T) {
	inBubble(t, nil, func(f *fixture) {
		f.cluster.batching, f.cluster.capacity, f.master.places = true, 3, true
		f.master.want(5, small)
		f.run(3)
		rejection := messageField(replyRejected, messageField(rejectionRequest, placementFor(small, 2).Message(requestScheduling)))
		clear(f.cluster.rows)
		f.cluster.news, f.cluster.capacity = slices.Concat(f.cluster.news, rejection), 10
		f.run(1)
		f.check(hasField(f.master.lastReply, rejection))
		f.run(5)
		f.check(f.cluster.granted == 3 && f.status().Starting == 0)
		f.master.ask(0, small)
		f.run(3)
		f.check(len(f.master.workers) == 5 && f.cluster.granted == 5)
	})
}

func TestEmptyBatchCancelsNothingThatIsHeld(t *testing.T) {
	inBubble(t, nil, func(f *fixture) {
		f.cluster.batching, f.master.places, f.master.onlyLosses = true, true, true
		f.master.want(200, small)
		f.run(3)
		f.master.extra = placementFor(small, 0)
		f.run(30)
		f.check(len(f.master.workers) == 200 && f.cluster.granted == 200)
	})
}
