package scheduler

import (
	"context"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/rmproxy/rmproxy/breaker"
	"github.com/rmproxy/rmproxy/internal/front/wire"
	"github.com/rmproxy/rmproxy/internal/front/yarn/hrpc"
)

// withNodes gives the proxy tokens for NodeManagers, which answer as those of Hadoop 3 do.
func withNodes(f *fixture) {
	f.cluster.tokens = map[string]bool{}
	f.askNode = func(_ context.Context, address string, token hrpc.Token, call hrpc.Call) (hrpc.Reply, error) {
		if f.questions.Add(1); address != string(token.Identifier)+":8041" {
			f.t.Errorf("%s was shown the token of %s", address, token.Identifier)
		}
		var answer wire.Message
		for field := range wire.Message(call.Body).Repeated(questionContainers) {
			number, subState := readContainerID(field.Message()).number, int64(2)
			switch {
			case f.cluster.running[number] == "":
				subState = 5
			case f.master.launchFails:
				answer = append(answer, messageField(answerFailures, messageField(failureContainer, field.Bytes),
					messageField(failureException, textField(exceptionMessage, "Container x is not handled by this NodeManager")))...)
				continue
			case f.cluster.fetch > 0 && slices.Contains(f.cluster.fresh, number):
				subState = 1
			}
			answer = append(answer, messageField(answerStatuses, messageField(statusContainer, field.Bytes), intField(statusSubState, subState))...)
		}
		return hrpc.Reply{Body: answer}, nil
	}
}

func TestContainerHasNotStartedWhileItsFilesAreFetched(t *testing.T) {
	inBubble(t, withNodes, func(f *fixture) {
		f.cluster.fetch, f.cluster.fault = 5*time.Minute, everywhere
		f.master.want(8, small)
		f.run(290)
		f.check(f.status().Starting == 8 && f.status().Started+f.status().Failed == 0 && f.questions.Load() < 3*75)
		f.run(18)
		f.check(f.status().Failed == 8 && f.status().State == breaker.Open)

		// A probe that hangs as they did proves nothing, and one that runs proves all at once.
		f.run(55)
		f.check(f.cluster.granted == 9 && f.status().State == breaker.Recovering)
		f.cluster.fetch, f.cluster.fault = 0, nil
		f.run(8)
		f.check(len(f.master.workers) == 8)
	})
}

func TestCrashAfterALongFetchIsEarly(t *testing.T) {
	inBubble(t, withNodes, func(f *fixture) {
		f.master.idle, f.cluster.fetch, f.cluster.fault = true, time.Minute, func(string) (int64, bool) { return 1, true }
		f.master.want(8, small)
		f.run(70)
		f.check(f.status().Failed == 8)
	})
}

// churn has the master give its workers back every so many seconds, and ask for as many at once.
func (f *fixture) churn(rounds, seconds int, progresses bool) {
	f.master.want(8, small)
	f.master.extra = intField(requestProgress, -1)
	for round := range rounds {
		f.run(seconds + 1)
		f.check(len(f.master.workers) == 8)
		for number := range f.master.workers {
			f.releaseWorker(number)
		}
		if f.master.want(8, small); progresses {
			f.master.extra = append(f.master.extra, intField(requestProgress, int64(round))...)
		}
	}
	f.run(10)
}

func TestContainersThatAreUsedBrieflyAreNoFailures(t *testing.T) {
	for name, test := range map[string]struct {
		edit       func(*fixture)
		seconds    int
		progresses bool
	}{
		"their node saw them run":      {edit: withNodes, seconds: 1},
		"the master has made progress": {seconds: 1, progresses: true},
		"they outlasted a failed call": {seconds: 3},
	} {
		t.Run(name, func(t *testing.T) {
			inBubble(t, test.edit, func(f *fixture) {
				f.churn(10, test.seconds, test.progresses)
				f.check(f.status().Failed == 0 && f.status().Refused == 0)
			})
		})
	}
}

func TestShortTasksEndAnOutage(t *testing.T) {
	inBubble(t, withNodes, func(f *fixture) {
		f.cluster.fault = func(string) (int64, bool) { return 1, true }
		f.master.want(8, small)
		f.run(8)
		f.check(f.status().State == breaker.Open)
		f.cluster.fault = nil
		done := int64(0)
		for range 25 {
			f.master.extra = append(f.master.extra, intField(requestProgress, done)...)
			for number := range f.master.workers {
				f.releaseWorker(number)
				f.master.want(1, small)
				done++
			}
			f.run(1)
		}
		f.check(f.status().State == breaker.Closed)
	})
}

func TestContainerThatItsNodeNeverHadIsAFailureAtASlowHeartbeat(t *testing.T) {
	inBubble(t, withNodes, func(f *fixture) {
		f.master.launchFails = true
		f.master.want(8, small)
		for range 12 {
			f.run(1)
			f.silence(4 * time.Second)
		}
		f.check(f.cluster.granted <= 12 && f.status().Failed >= 9 && strings.Contains(f.status().LastFailure, "gave a container back"))
	})
}

func TestOldWordOfABusyNodeFailsNoContainer(t *testing.T) {
	inBubble(t, func(f *fixture) {
		withNodes(f)
		var asked sync.Map
		f.askNode = func(ctx context.Context, address string, _ hrpc.Token, call hrpc.Call) (hrpc.Reply, error) {
			if _, again := asked.LoadOrStore(address, true); again {
				<-ctx.Done()
				return hrpc.Reply{}, ctx.Err()
			}
			var answer wire.Message // each node's first comes before the master's launch
			for field := range wire.Message(call.Body).Repeated(questionContainers) {
				answer = append(answer, messageField(answerFailures, messageField(failureContainer, field.Bytes),
					messageField(failureException, textField(exceptionMessage, "is not handled by this NodeManager")))...)
			}
			return hrpc.Reply{Body: answer}, nil
		}
	}, func(f *fixture) {
		f.churn(1, 5, false)
		f.run(10) // until the last question has timed out
		f.check(f.status().Failed == 0)
	})
}

func TestAgeDecidesWhereNodesDoNotAnswer(t *testing.T) {
	inBubble(t, func(f *fixture) {
		withNodes(f)
		f.askNode = func(context.Context, string, hrpc.Token, hrpc.Call) (hrpc.Reply, error) {
			return hrpc.Reply{Exception: "InvalidToken", Message: "secret"}, nil
		}
	}, func(f *fixture) {
		f.master.want(8, small)
		f.run(5)
		f.check(f.status().Started == 8 && strings.Count(f.log.String(), "cannot ask") == 1 && !strings.Contains(f.log.String(), "secret"))
	})
}

func TestRisingCountOfAMasterThatSubtractsIsMetAtOnce(t *testing.T) {
	inBubble(t, nil, func(f *fixture) {
		f.master.want(1, small)
		f.run(4)
		f.master.want(4, small)
		f.run(2)
		f.master.want(8, small)
		f.run(2)
		f.check(len(f.master.workers) == 13)
	})
}
