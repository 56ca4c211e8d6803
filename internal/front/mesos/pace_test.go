package mesos

import (
	"net/http"
	"slices"
	"strings"
	"testing"
	"time"

	v1 "github.com/mesos/mesos-go/api/v1/lib"
	"github.com/mesos/mesos-go/api/v1/lib/scheduler"
	"github.com/mesos/mesos-go/api/v1/lib/scheduler/calls"

	"github.com/rmproxy/rmproxy/breaker"
)

const cooldown = 12 * time.Second // with its jitter

var agents = strings.Split("abcdefghijklmnop", "")

func TestAnOutageIsProbedWithOneOffer(t *testing.T) {
	eachRig(t, "", func(r *rig) {
		r.trip()
		r.wantOffers(0, agents...)
		if s := r.workload().Status(); s.State != breaker.Open || s.Refused != len(agents) || s.Failed != 6 {
			r.t.Errorf("%+v", s)
		}
		time.Sleep(cooldown)
		probe := r.wantOffers(1, agents...)
		r.wantOffers(0, agents...)
		r.launch("worker", probe[0], 2, v1.TASK_FAILED)
		time.Sleep(time.Second)
		r.wantOffers(0, agents...)
		time.Sleep(cooldown)
		r.launch("worker", r.wantOffers(1, agents...)[0], 2, v1.TASK_RUNNING)
		time.Sleep(3 * time.Second)
		r.wantOffers(4, agents[:4]...)
		time.Sleep(30 * time.Second)
		r.wantOffers(len(agents), agents...)
	})
}

func TestAProbeThatSuitsNoTaskGetsTwiceTheOffers(t *testing.T) {
	eachRig(t, "", func(r *rig) {
		r.trip()
		time.Sleep(cooldown)
		for _, n := range []int{1, 2, 4, 8, 16, 16} {
			r.wantOffers(n, agents...)
			time.Sleep(time.Second)
		}
	})
}

func TestAHealthyTemplateKeepsItsOffers(t *testing.T) {
	eachRig(t, "", func(r *rig) {
		r.offer("c")
		r.launch("web", "c", 1, v1.TASK_RUNNING)
		time.Sleep(time.Hour)
		r.trip()
		if r.wantOffers(2, "c", "d"); r.workload().Status().State != breaker.Open {
			r.t.Error("the broken template is not reported")
		}
	})
}

func TestNewWorkGetsOneLookInEachCooldown(t *testing.T) {
	eachRig(t, "", func(r *rig) {
		r.trip()
		r.call(calls.Revive())
		r.wantOffers(0, agents...)
		time.Sleep(4 * time.Second)
		r.call(calls.Revive())
		r.wantOffers(len(agents), agents...)
		r.call(calls.Revive())
		r.wantOffers(0, agents...)
	})
}

func TestABadAgentIsAvoidedAndNeverStarvesTheFramework(t *testing.T) {
	eachRig(t, "", func(r *rig) {
		r.offer("a", "b")
		r.launch("worker", "a", 8, v1.TASK_FAILED)
		if got := r.offer("a", "b"); !slices.Equal(got, []string{"b"}) {
			r.t.Fatalf("offers of %v, want those of b with no cool-down", got)
		}
		r.launch("worker", "b", 4, v1.TASK_RUNNING)
		time.Sleep(7 * time.Second)
		if s := r.workload().Status(); s.State != breaker.Closed || !slices.Equal(s.BarredNodes, []string{"a"}) {
			r.t.Errorf("%+v", s)
		}
		r.wantOffers(0, "a")
		time.Sleep(3 * time.Second)
		r.wantOffers(1, "a") // four tasks have found no other place
		r.wantOffers(0, "a")
	})
}

func TestAPauseAndASpentBudgetWithholdAll(t *testing.T) {
	eachRig(t, "breaker.budget = 2", func(r *rig) {
		r.offer("a")
		r.workload().Pause()
		r.wantOffers(0, agents...)
		r.workload().Resume()
		r.wantOffers(len(agents), agents...)
		r.launch("worker", "a", 2, v1.TASK_FAILED)
		time.Sleep(time.Minute)
		r.call(calls.Revive())
		r.wantOffers(0, agents...)
	})
}

func TestOnlyABucketThatTheUserChoseWithholdsOffers(t *testing.T) {
	for toml, want := range map[string]int{"": 1, "limiter.burst = 100": 0} {
		eachRig(t, toml, func(r *rig) {
			r.launch("worker", "a", 300, v1.TASK_RUNNING)
			r.wantOffers(want, "a")
			time.Sleep(9 * time.Second)
			r.wantOffers(1, "a")
		})
	}
}

func TestACapWithholdsOffers(t *testing.T) {
	eachRig(t, "limiter.max_live = 2", func(r *rig) {
		r.launch("worker", "a", 2, v1.TASK_RUNNING)
		r.wantOffers(0, agents...)
		r.update(v1.TASK_FINISHED, "worker-1")
		r.wantOffers(1, agents...)
	})
}

func TestObserveModeWithholdsNothing(t *testing.T) {
	eachRig(t, `mode = "observe"`, func(r *rig) {
		r.trip()
		r.wantOffers(len(agents), agents...)
		if r.workload().Status().State != breaker.Open {
			r.t.Error("the outage is not reported")
		}
	})
}

func TestOffersThatCannotBeDeclinedGoToTheFramework(t *testing.T) {
	eachRig(t, "", func(r *rig) {
		r.trip()
		r.answerWith(http.StatusForbidden)
		if e := offersEvent("a"); !e.Equal(r.send(e)) {
			r.t.Error("the offer is lost")
		}
	})
}

func TestOffersThatMayHaveBeenDeclinedAreDeclinedAgain(t *testing.T) {
	eachRig(t, "", func(r *rig) {
		r.trip()
		r.mu.Lock()
		r.delay = 4 * time.Second
		r.mu.Unlock()
		r.send(offersEvent("a"))
		time.Sleep(5 * time.Second)
		if declines := len(r.taken(scheduler.Call_DECLINE)); len(r.events) != 0 || declines != 2 {
			r.t.Errorf("%d events after %d declines", len(r.events), declines)
		}
	})
}

func TestAnAgentIsNotAvoidedWithNoOtherOrOnceItRunsTasks(t *testing.T) {
	eachRig(t, "", func(r *rig) {
		r.offer("a")
		r.launch("worker", "a", 20, v1.TASK_RUNNING)
		r.launch("worker", "a", 3, v1.TASK_FAILED)
		r.wantOffers(1, "a")
		r.wantOffers(1, "a", "b")
		time.Sleep(time.Second)
		r.launch("worker", "a", 3, v1.TASK_RUNNING)
		r.wantOffers(2, "a", "b")
	})
}

func TestATemplateThatHasLatelyEndedWellKeepsItsOffers(t *testing.T) {
	eachRig(t, "", func(r *rig) {
		r.launch("batch", "c", 1, v1.TASK_RUNNING)
		time.Sleep(10 * time.Minute)
		r.update(v1.TASK_FINISHED, "batch-1")
		r.trip()
		r.wantOffers(2, "c", "d")
	})
}
