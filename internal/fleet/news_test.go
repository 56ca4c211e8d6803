package fleet

import (
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/rmproxy/rmproxy/breaker"
	"github.com/rmproxy/rmproxy/internal/admission"
	"github.com/rmproxy/rmproxy/internal/admission/blame"
)

const slowBreaker = "breaker = {cooldown = '1h', max_cooldown = '1h'}\nlimiter.max_wait = '0s'"

var (
	images = strings.Repeat("ab", 16)
	crash  = admission.Event{Phase: admission.Failed, Cause: blame.Cause{Reason: "Error", Suspects: blame.Template | blame.Node}}
)

func (j *job) failAll(template string, event admission.Event) (failed int) {
	for r := j.createOf(template); r.start != nil; r = j.createOf(template) {
		r.start.Report(event)
		failed++
	}
	return failed
}

func (w *world) report(topic admission.Topic, subject string, jobs ...string) {
	w.store.mu.Lock()
	defer w.store.mu.Unlock()
	for _, name := range jobs {
		w.store.board[admission.Report{Topic: topic, Subject: subject, Workload: name}] = time.Now()
	}
}

func TestTwoHundredProxiesKeepToTheFleetsRateWithoutTheStore(t *testing.T) {
	const proxies, seconds = 200, 20
	inBubble(t, "", func(w *world) {
		w.store.proxies.Store(proxies)
		var jobs []*job
		for range proxies {
			jobs = append(jobs, w.newJob())
		}
		pass(time.Second)
		w.store.refuses.Store(true)
		for _, j := range jobs {
			j.hunger(1)
		}
		pass(seconds * time.Second)
		admitted := 0
		for _, j := range jobs {
			admitted += j.Status().Admitted
		}
		if admitted < 100*seconds || admitted > 200+100*seconds {
			t.Errorf("%d starts in %d s, want 100 a second, and a burst of 200 at most", admitted, seconds)
		}
	})
}

func TestTheShare(t *testing.T) {
	inBubble(t, "", func(w *world) {
		w.store.refuses.Store(true)
		j := w.newJob()
		want := func(when string, rate float64) {
			t.Helper()
			if got := j.fleet.Status().FallbackRate; got != rate {
				t.Errorf("%s: the share is %v, want %v", when, got, rate)
			}
		}
		want("before any count", 1)
		w.store.proxies.Store(50)
		w.store.refuses.Store(false)
		pass(time.Minute)
		want("among 50", 2)
		w.store.refuses.Store(true)
		pass(time.Hour)
		w.store.proxies.Store(1)
		w.store.refuses.Store(false)
		pass(2 * checkInterval)
		want("just after the store has come back empty", 2)
		pass(time.Minute)
		want("alone", 100)
	})
}

func TestOthersRecoveriesCostABrokenJobOneProbeAMinute(t *testing.T) {
	inBubble(t, slowBreaker, func(w *world) {
		j, probes := w.newJob(), 0
		j.failAll(images+":own", crash)
		for range 300 {
			w.report(admission.ImagesRecovered, images, "other")
			pass(time.Second)
			probes += j.failAll(images+":own", crash)
		}
		if probes != 5 {
			t.Errorf("%d probes in 5 minutes, want 5", probes)
		}
	})
}

func TestWhatARecoveryDoesNotEnd(t *testing.T) {
	refused := admission.Event{Phase: admission.Failed, Cause: blame.Cause{Suspects: blame.Template | blame.Namespace, AtCreate: true}}
	for name, test := range map[string]struct {
		hold func(*job)
		want breaker.State
	}{
		"a cool-down of other images": {func(j *job) { j.failAll(strings.Repeat("cd", 16)+":own", crash) }, breaker.Open},
		"one for a quota":             {func(j *job) { j.failAll(images+":own", refused) }, breaker.Open},
		"a pause":                     {func(j *job) { j.failAll(images+":own", crash); j.Pause() }, breaker.Paused},
	} {
		inBubble(t, slowBreaker, func(w *world) {
			j := w.newJob()
			test.hold(j)
			pass(time.Second)
			w.report(admission.ImagesRecovered, images, "other")
			if pass(2 * checkInterval); j.Status().State != test.want {
				t.Errorf("%s: the state is %s", name, j.Status().State)
			}
		})
	}
}

func TestOnlyAProvenProbeIsARecovery(t *testing.T) {
	inBubble(t, slowBreaker, func(w *world) {
		a, b, c := w.jobNamed("a"), w.jobNamed("b"), w.jobNamed("c")
		for _, j := range []*job{a, b, c} {
			j.failAll(images+":"+j.Name(), crash)
		}
		pass(2 * checkInterval)
		a.Reset()
		if pass(2 * checkInterval); c.Status().State != breaker.Open {
			t.Fatalf("after another job's reset, the state is %s", c.Status().State)
		}
		w.report(admission.ImagesRecovered, images, "other")
		c.Pause() // so that this news passes it by
		pass(admission.NewsLife + checkInterval)
		c.Resume()
		b.createOf(images + ":b").start.Report(admission.Event{Phase: admission.Running})
		if pass(2 * checkInterval); c.Status().State != breaker.Recovering {
			t.Errorf("after another job's probe, the state is %s", c.Status().State)
		}
	})
}

func TestNewsOfANodeOnlySteers(t *testing.T) {
	steering := blame.Cluster{Failures: 2, BanFor: time.Minute, MaxShare: 0.5, Hindsight: true}
	inBubble(t, "", func(w *world) {
		j := w.newJob()
		w.report(admission.NodeFails, "bad", "a", "b")
		w.report(admission.NodeFails, "unlucky", "a")
		w.report(admission.NodeFails, `no "name"`, "a", "b")
		w.report(admission.ImagesFail, images, "a", "b")
		pass(checkInterval)
		if got := j.Steer(steering); !slices.Equal(got, []string{"bad"}) || len(j.Avoid()) > 0 || j.createOf(images+":own").start == nil {
			t.Errorf("it steers round %q, bars %v, and is %s", got, j.Avoid(), j.Status().State)
		}
		if got := j.Steer(blame.Cluster{Hindsight: true}); got != nil {
			t.Errorf("with max_blacklisted = 0 it steers round %q", got)
		}
		w.store.refuses.Store(true)
		if pass(admission.NewsLife + time.Second); j.Steer(steering) != nil {
			t.Errorf("without the store it still steers round %q", j.Steer(steering))
		}
	})
}

func TestWhatGoesToTheStoreIsBoundedAndHasNoText(t *testing.T) {
	all := []admission.Report{{Topic: admission.NodeFails, Subject: "token=sesame"}, {Topic: admission.ImagesFail, Subject: "registry/sesame"}}
	for i := range 1000 {
		all = append(all, admission.Report{Topic: admission.NodeFails, Subject: fmt.Sprint("node-", i%100), Workload: fmt.Sprint("sesame-", i)})
	}
	if got := publishable(all); len(got) != maxSubjects*several || strings.Contains(fmt.Sprint(got), "sesame") {
		t.Errorf("%d reports: %v", len(got), got)
	}
}
