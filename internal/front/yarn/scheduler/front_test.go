package scheduler

import (
	"bytes"
	"cmp"
	"fmt"
	"log/slog"
	"maps"
	"reflect"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	sdktrace "go.opentelemetry.io/otel/sdk/trace"
	"go.opentelemetry.io/otel/sdk/trace/tracetest"

	"github.com/rmproxy/rmproxy/breaker"
	"github.com/rmproxy/rmproxy/internal/admission"
	"github.com/rmproxy/rmproxy/internal/front/wire"
	"github.com/rmproxy/rmproxy/internal/front/yarn/hrpc"
	"github.com/rmproxy/rmproxy/limiter"
)

const small, large = 512, 2048

type fixture struct {
	t         *testing.T
	policy    admission.Policy
	settings  Settings
	attempt   int64
	keys      hrpc.Keyring
	log       bytes.Buffer
	spans     tracetest.SpanRecorder
	coreLog   *slog.Logger
	observing bool
	notesIn   string
	askNode   AskNode
	questions atomic.Int64

	cluster       *cluster
	master        *master
	front         *Front
	core          *admission.Core
	dropNextReply bool // on its way from the proxy to the master
}

func inBubble(t *testing.T, edit, test func(*fixture)) {
	t.Helper()
	synctest.Test(t, func(t *testing.T) {
		f := &fixture{
			t: t, attempt: 1, cluster: newCluster(),
			settings: Settings{NodeFailures: 2, BlacklistFor: 5 * time.Minute, MaxBlacklisted: 0.25, MaxAttempts: 1},
			policy: admission.Policy{
				Limiter: limiter.Config{Rate: 10, Burst: 50}, StartTimeout: 4 * time.Minute,
				Breaker: breaker.Config{
					Failures: 5, Window: time.Minute, FailureRatio: 0.5,
					Cooldown: 10 * time.Second, MaxCooldown: time.Minute, StableAfter: 30 * time.Second,
				},
			},
		}
		if edit != nil {
			edit(f)
		}
		f.restartProxy()
		f.master = newMaster(func(call hrpc.Call) (hrpc.Reply, error) {
			reply, err := f.front.Handle(f.identifier(), call, f.cluster.invoke)
			if f.dropNextReply && call.Method == methodAllocate {
				f.dropNextReply = false
				return hrpc.Reply{}, errBrokenLink
			}
			return reply, err
		})
		f.master.register()
		test(f)
	})
}

func (f *fixture) identifier() []byte {
	return slices.Concat(messageField(1, attemptField(f.attempt)), intField(2, 99))
}

func (f *fixture) restartProxy() {
	if f.front != nil {
		f.front.Close()
	}
	log := slog.New(slog.NewTextHandler(&f.log, nil))
	f.core = admission.New(func(string, admission.Profile) admission.Policy { return f.policy }, cmp.Or(f.coreLog, slog.New(slog.DiscardHandler)))
	f.core.SetTracer(sdktrace.NewTracerProvider(sdktrace.WithSpanProcessor(&f.spans)).Tracer(""))
	f.core.SetObserving(f.observing)
	f.front = New(Options{Core: f.core, Keys: &f.keys, AskNode: f.askNode, NotesIn: f.notesIn, Settings: f.settings, Log: log})
}

// run lets the master beat and the cluster schedule, each once a second.
func (f *fixture) run(seconds int) {
	for range seconds {
		f.master.heartbeat()
		time.Sleep(time.Second)
		synctest.Wait()
		f.cluster.tick()
	}
}

func (f *fixture) status() admission.Status { return f.core.Statuses()[0] }

func (f *fixture) check(ok bool) {
	f.t.Helper()
	if !ok {
		f.t.Fatalf("%d granted, %d pending, %d workers, %d surplus, exceptions %v, blacklist %v\n%+v\n%s", f.cluster.granted,
			f.cluster.pending(), len(f.master.workers), f.master.surplus, f.master.exceptions, f.cluster.blacklist, f.core.Statuses(), &f.log)
	}
}

func (f *fixture) loseWorker(exit int64) {
	f.cluster.kill(slices.Min(slices.Collect(maps.Keys(f.master.workers))), exit)
}

func everywhere(string) (int64, bool) { return exitUnset, true }

func TestHealthyAskIsPacedAndMetExactly(t *testing.T) {
	inBubble(t, nil, func(f *fixture) {
		f.master.want(300, small)
		for second := range 30 {
			f.run(1)
			f.check(f.cluster.granted <= 50+10*second)
		}
		f.check(len(f.master.workers) == 300 && f.cluster.granted == 300 && f.cluster.pending() == 0)
		f.run(3)
		f.check(reflect.DeepEqual(f.status(), admission.Status{
			Name: "yarn/application_1700000000000_0007", State: breaker.Closed, Admitted: 300, Refused: 250, Started: 300, Running: 300,
		}))
	})
}

func TestOutageWastesFewContainersAndEndsByItself(t *testing.T) {
	for name, fault := range map[string]func(*fixture, bool){
		"localization": func(f *fixture, on bool) { f.cluster.fault = func(string) (int64, bool) { return exitUnset, on } },
		"early exit":   func(f *fixture, on bool) { f.cluster.fault = func(string) (int64, bool) { return 1, on } },
		"launch call":  func(f *fixture, on bool) { f.master.launchFails = on },
	} {
		t.Run(name, func(t *testing.T) {
			inBubble(t, nil, func(f *fixture) {
				fault(f, true)
				f.master.want(8, small)
				f.run(60)
				f.check(f.cluster.granted <= 13 && f.status().Failed == f.cluster.granted && !strings.Contains(f.status().LastFailure, "SECRET"))
				fault(f, false)
				f.run(25)
				f.check(len(f.master.workers) == 8 && f.cluster.granted == 8+f.status().Failed)
				f.run(30)
				f.check(f.status().State == breaker.Closed)
			})
		})
	}
}

func TestOpenBreakerTakesAsksOffTheServer(t *testing.T) {
	inBubble(t, nil, func(f *fixture) {
		f.cluster.capacity, f.cluster.fault = 5, everywhere
		f.master.want(40, small)
		f.run(4)
		f.check(f.status().State == breaker.Open && f.cluster.pending() == 0)
		f.check(strings.HasPrefix(f.status().LastFailure, "exit status -1000: a file that it needs does not exist (node n"))
	})
}

func TestEndingsThatAreNotTheWorkloadsFault(t *testing.T) {
	for _, exit := range []int64{0, -100, -101, -102, -105, -106, -107, -108, 154} {
		inBubble(t, nil, func(f *fixture) {
			f.cluster.fault = func(string) (int64, bool) { return exit, true }
			f.master.want(8, small)
			f.run(10)
			f.check(f.cluster.granted > 16 && f.status().Failed == 0)
		})
	}
}

func TestForgetfulMasterGetsOneSurplusContainerForEachLoss(t *testing.T) {
	inBubble(t, nil, func(f *fixture) {
		f.master.forgetful = true
		f.master.want(16, small)
		f.run(40)
		for losses := 1; losses <= 3; losses++ {
			f.loseWorker(137)
			f.run(40)
			f.check(len(f.master.workers) == 16 && f.master.surplus == losses)
		}
		f.cluster.failOver()
		f.run(20)
		f.check(f.master.surplus == 4)
		f.master.want(17, small)
		f.run(20)
		f.check(len(f.master.workers) == 33 && f.master.surplus == 5 && f.status().Failed == 0)
	})
}

func TestRisingCountThatIsMeantIsMetInFull(t *testing.T) {
	inBubble(t, nil, func(f *fixture) {
		// Like a master without AMRMClient, it leaves the counting down to the server.
		f.master.forgetful = true
		f.master.want(16, small)
		f.run(5)
		f.master.table[small] = 0
		f.master.want(17, small)
		f.run(12)
		f.check(len(f.master.workers) == 33 && f.master.surplus == 0)
	})
}

func TestTwoSizesAtOnePriorityAreBothGranted(t *testing.T) {
	inBubble(t, nil, func(f *fixture) {
		f.master.want(2, small)
		f.master.want(3, large)
		f.master.extra = slices.Concat(askFor("n1", small, 2), askFor("n1", large, 3))
		f.run(3)
		f.check(f.master.count(small) == 2 && f.master.count(large) == 3 && maps.Equal(f.master.requestIDs, map[int64]bool{0: true}))
		ids := map[string]int64{}
		for ask := range f.cluster.requests[0].Repeated(requestAsk) {
			ids[fmt.Sprint(ask.Message().Text(askPlace), ask.Message().Message(askSize).Int(sizeMemory, 0))] = ask.Message().Int(askRequestID, -1)
		}
		f.check(len(ids) == 4 && ids["*512"] == 0 && ids["n1512"] == 0 && ids["*2048"] != 0 && ids["n12048"] == ids["*2048"])
	})
}

func TestUnknownFieldsAndTokensPass(t *testing.T) {
	inBubble(t, nil, func(f *fixture) {
		f.keys.Add(f.identifier(), []byte("old"))
		unknown, token := textField(900, "from a later Hadoop"), messageField(replyToken, textField(1, "next"), textField(2, "new"))
		f.cluster.extraReply = slices.Concat(unknown, token)
		f.master.extra = slices.Concat(unknown, messageField(requestAsk, askFor(anyNode, small, 1).Message(requestAsk), unknown))
		f.run(1)
		sent := f.cluster.requests[0]
		password, _ := f.keys.Password([]byte("next"))
		f.check(hasField(sent, unknown) && hasField(sent.Message(requestAsk), unknown) &&
			bytes.Equal(f.master.lastReply, f.cluster.lastReply) && string(password) == "new")
	})
}

func TestRetriedHeartbeatCountsOnceAndLosesNothing(t *testing.T) {
	for name, drop := range map[string]func(*fixture){
		"before the proxy": func(f *fixture) { f.cluster.dropNextReply = true },
		"after the proxy":  func(f *fixture) { f.dropNextReply = true },
	} {
		t.Run(name, func(t *testing.T) {
			inBubble(t, nil, func(f *fixture) {
				f.master.want(4, small)
				drop(f)
				f.run(2)
				drop(f)
				f.run(1)
				// The error reaches the application, whose next try under the same id has more.
				f.master.unsent = nil
				f.master.want(2, small)
				f.run(8)
				f.check(len(f.master.workers) == 6 && f.cluster.granted == 6 && f.status().Started == 6)
			})
		})
	}
}

func TestLargeReplyIsNotKeptAndYetIsRepeatedAsItWas(t *testing.T) {
	inBubble(t, nil, func(f *fixture) {
		filler := textField(900, strings.Repeat("x", maxKeptReply))
		f.cluster.extraReply = filler
		f.master.want(2, small)
		f.master.want(3, large) // under an id of the proxy's
		f.run(1)
		f.dropNextReply = true
		f.run(1)
		for _, a := range f.front.attempts {
			f.check(f.cluster.granted == 5 && len(f.master.workers) == 0 && a.last.reply == nil)
		}
		f.run(1)
		f.check(len(f.master.workers) == 5 && maps.Equal(f.master.requestIDs, map[int64]bool{0: true}) && hasField(f.master.lastReply, filler))
		f.run(5)
		f.check(f.cluster.granted == 5 && f.status().Started == 5)
	})
}

func TestInvalidAskIsLeftToTheMaster(t *testing.T) {
	inBubble(t, nil, func(f *fixture) {
		f.master.want(60, small)
		f.run(1)
		f.master.extra = askFor(anyNode, 1<<30, 1)
		f.run(10)
		f.check(len(f.master.exceptions) == 1 && len(f.master.workers) == 60)
	})
}

func TestRegisteringAgainListsOnlyContainersThatAreNews(t *testing.T) {
	container := func(attempt, number int64) wire.Message {
		return messageField(registeredContainers, messageField(containerIdentity, containerFields(attempt, number)))
	}
	inBubble(t, nil, func(f *fixture) {
		f.attempt = 2
		for _, step := range []struct{ listed, want wire.Message }{
			{container(1, 5), container(1, 5)},
			{slices.Concat(container(1, 5), container(2, 5), container(1, 6)), container(1, 6)},
		} {
			f.cluster.failOver()
			f.cluster.extraReply = step.listed
			f.check(slices.Equal(f.master.register(), step.want))
		}
	})
}

func TestBadNodeIsBlacklistedAndTheBreakerStaysClosed(t *testing.T) {
	inBubble(t, nil, func(f *fixture) {
		f.cluster.fault = func(node string) (int64, bool) { return 1, node == "n2" }
		f.master.want(24, small)
		for range 15 {
			f.run(1)
			f.check(f.status().State == breaker.Closed)
		}
		f.check(len(f.master.workers) == 24 && f.cluster.granted == 32 && f.status().Failed == 8 && f.cluster.blacklist["n2"])

		f.master.extra = messageField(requestBlacklist, textField(blacklistRemovals, "n2"))
		f.cluster.failOver()
		f.run(3)
		f.check(f.cluster.blacklist["n2"])
		f.master.extra = messageField(requestBlacklist, textField(blacklistAdditions, "n2"))
		f.run(300)
		f.check(f.cluster.blacklist["n2"] && !f.cluster.blacklist["n2:8041"])
	})
}

func TestFailuresOnMostNodesAreAnOutage(t *testing.T) {
	inBubble(t, nil, func(f *fixture) {
		f.cluster.fault = func(node string) (int64, bool) { return 1, node != "n1" }
		f.master.want(12, small)
		f.run(9)
		f.check(f.status().State == breaker.Open && len(f.cluster.blacklist) == 0)
	})
}

func TestSpentBudget(t *testing.T) {
	for _, fail := range []bool{false, true} {
		inBubble(t, func(f *fixture) { f.policy.Breaker.Budget, f.settings.FailOnBudget = 9, fail }, func(f *fixture) {
			f.cluster.fault = everywhere
			f.master.want(8, small)
			f.run(100)
			f.check(f.cluster.granted == 9 && f.status().State == breaker.Exhausted && f.cluster.finished == fail && len(f.master.exceptions) > 0 == fail)
			f.check(!fail || f.master.exceptions[0].Exception == exceptionAttemptNotFound &&
				strings.HasPrefix(f.cluster.diagnostics, "2 rmproxy: breaker.budget = 9 failed starts is spent; last failure: exit status -1000: a file that"))
		})
	}
}

func TestUnreplacedWorker(t *testing.T) {
	for _, test := range []struct {
		idle, restart bool
		maxAttempts   int
		reports       int
		dismissed     bool
	}{
		{idle: false, restart: true, maxAttempts: 2},
		{idle: true, maxAttempts: 2, reports: 1},
		{idle: true, restart: true, maxAttempts: 1, reports: 1},
		{idle: true, restart: true, maxAttempts: 2, reports: 1, dismissed: true},
	} {
		inBubble(t, func(f *fixture) {
			f.settings.RestartUnreplaced, f.settings.MaxAttempts = test.restart, test.maxAttempts
		}, func(f *fixture) {
			f.master.idle = test.idle
			f.master.want(2, small)
			f.run(5)
			f.loseWorker(1)
			f.run(22)
			f.check(strings.Count(f.log.String(), "worker not replaced") == test.reports && len(f.master.exceptions) > 0 == test.dismissed && !f.cluster.finishing)
		})
	}
}

func TestHeldDemandSurvivesARestartOfTheProxy(t *testing.T) {
	inBubble(t, nil, func(f *fixture) {
		f.cluster.fault = everywhere
		f.master.want(8, small)
		f.run(8)
		f.check(f.cluster.pending() == 0 && len(f.master.workers) == 0)
		f.cluster.fault = nil
		for range 2 { // the second comes while the first is still resuming
			f.restartProxy()
			f.run(1)
		}
		f.run(5)
		f.check(len(f.master.workers) == 8 && f.master.surplus == 0 && len(f.master.exceptions) == 0)
	})
}
