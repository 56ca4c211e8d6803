package kube

import (
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/rmproxy/rmproxy/breaker"
	"github.com/rmproxy/rmproxy/internal/admission"
	"github.com/rmproxy/rmproxy/internal/demo/kubesim"
)

func silentWatches(w http.ResponseWriter, r *http.Request) bool {
	if !r.URL.Query().Has("watch") {
		return false
	}
	w.Header().Set("Content-Type", "application/json")
	_ = http.NewResponseController(w).Flush()
	<-r.Context().Done()
	return true
}

func TestFailureThatOutrunsTheAnswerIsCounted(t *testing.T) {
	inBubble(t, setup{}, func(f *fixture) {
		f.setFault(onCreates(func(w http.ResponseWriter, r *http.Request) {
			answer := httptest.NewRecorder()
			f.cluster.ServeHTTP(answer, r)
			f.cluster.Update("jobs", "w", func(pod *corev1.Pod) { pod.Status.Phase = corev1.PodFailed })
			f.cluster.Delete("jobs", "w")
			time.Sleep(time.Second)
			w.Header().Set("Content-Type", "application/json")
			w.WriteHeader(answer.Code)
			_, _ = io.Copy(w, answer.Body)
		}))
		f.create(worker("w"), http.StatusCreated, "")
		f.want(breaker.Closed, 0, 0, 1)
	})
}

func TestSilentWatchIsNoticedAndNoOutcomeIsMissed(t *testing.T) {
	inBubble(t, setup{}, func(f *fixture) {
		f.setFault(silentWatches)
		for _, name := range []string{"runs", "fails", "fails-and-goes", "goes"} {
			f.create(worker(name), http.StatusCreated, "")
		}
		f.setFault(nil) // the watch that is open stays silent
		f.run("runs")
		f.crash("fails")
		f.crash("fails-and-goes")
		f.cluster.Delete("jobs", "fails-and-goes")
		f.cluster.Delete("jobs", "goes")
		f.want(breaker.Closed, 4, 0, 0)

		pass(40 * time.Second)
		f.want(breaker.Closed, 0, 1, 2)
		if f.requests("limit=") != 2 || f.logged("the watch went silent") != 1 || f.logged("pod watch restored") != 1 {
			f.t.Errorf("requests: %q\nlog:\n%s", f.seen, &f.log)
		}
	})
}

func TestExpiredWatchListsAgain(t *testing.T) {
	inBubble(t, setup{}, func(f *fixture) {
		f.setFault(silentWatches)
		for _, name := range []string{"waits", "fails", "goes"} {
			f.create(worker(name), http.StatusCreated, "")
		}
		f.setFault(nil)
		f.crash("fails")
		f.cluster.Delete("jobs", "goes")
		for range kubesim.HistoryLimit {
			f.cluster.Update("jobs", "waits", func(pod *corev1.Pod) { pod.Generation++ })
		}
		pass(40 * time.Second)
		f.want(breaker.Closed, 1, 0, 1)
	})
}

func TestHealthyWatchNeverListsAgainAndEndsWhenIdle(t *testing.T) {
	inBubble(t, setup{}, func(f *fixture) {
		f.create(worker("w"), http.StatusCreated, "")
		f.run("w")
		pass(time.Hour)
		f.cluster.Delete("jobs", "w")
		pass(3 * time.Minute)
		watches := f.requests("watch=true")
		pass(time.Hour)
		if f.requests("limit=") != 1 || f.requests("watch=true") != watches || f.logged("\n") != 0 {
			f.t.Errorf("%d lists, %d then %d watches, log:\n%s", f.requests("limit="), watches, f.requests("watch=true"), &f.log)
		}
	})
}

func TestPodThatTheWatchNeverShowsIsLetGo(t *testing.T) {
	inBubble(t, setup{}, func(f *fixture) {
		f.setFault(onCreates(func(w http.ResponseWriter, _ *http.Request) {
			w.Header().Set("Content-Type", "application/json")
			w.WriteHeader(http.StatusCreated)
			fmt.Fprint(w, `{"metadata":{"uid":"relabelled"}}`)
		}))
		f.create(worker("w"), http.StatusCreated, "")
		f.want(breaker.Closed, 1, 0, 0)
		pass(65 * time.Second)
		f.want(breaker.Closed, 0, 0, 0)
	})
}

func forbidReads(w http.ResponseWriter, r *http.Request) bool {
	if r.Method == http.MethodGet {
		answerStatus(w, http.StatusForbidden, metav1.StatusReasonForbidden, `pods is forbidden: User "proxy" cannot list resource "pods" in API group ""`)
	}
	return r.Method == http.MethodGet
}

func TestWithoutItsWatchTheProxyGoesOn(t *testing.T) {
	inBubble(t, setup{toml: "limiter.max_live = 2\nbreaker.failures = 1"}, func(f *fixture) {
		spent := refusing(http.StatusForbidden, metav1.StatusReasonForbidden, quota)
		f.setFault(func(w http.ResponseWriter, r *http.Request) bool { return forbidReads(w, r) || spent(w, r) })
		f.create(worker("w"), http.StatusForbidden, "")
		f.want(breaker.Open, 0, 0, 1)

		f.setFault(forbidReads)
		pass(11 * time.Second)
		for i := range 10 {
			f.create(worker(fmt.Sprint("w", i)), http.StatusCreated, "")
		}
		pass(9 * time.Minute)
		f.want(breaker.Closed, 0, 0, 1)
		if f.logged("the account cannot list pods") != 1 {
			f.t.Errorf("the log is:\n%s", &f.log)
		}
	})
}

func TestPodsThatCannotBeSeenAreGivenUp(t *testing.T) {
	const maxUnseenPods = 10_000
	inBubble(t, setup{toml: "limiter.burst = 20_000"}, func(f *fixture) {
		f.setFault(forbidReads)
		f.create(worker("w"), http.StatusCreated, "")
		workload, _ := f.core.Find("jobs/etl")
		_, scope := workloadOf("jobs", worker("w"), f.front.workloadLabels)
		watcher := f.front.watchers.Expect(f.t.Context(), scope)
		for i := range maxUnseenPods + 100 {
			uid, start := fmt.Sprint(i), workload.Adopt("")
			start.SetWorker(admission.Worker{ID: uid})
			watcher.Follow(&corev1.Pod{ObjectMeta: metav1.ObjectMeta{UID: types.UID(uid)}}, start)
		}
		watcher.Expected()
		workload.Pause() // so that it is remembered
		if got := len(f.core.Snapshots()[0].Starts); got != maxUnseenPods {
			t.Errorf("%d starts are kept, want %d", got, maxUnseenPods)
		}
		pass(time.Hour + time.Minute)
		if got := len(f.core.Snapshots()[0].Starts); got != 0 {
			t.Errorf("%d starts outlast their watch", got)
		}
	})
}

func TestReplacedTokenIsTakenUpAtOnce(t *testing.T) {
	file := filepath.Join(t.TempDir(), "token")
	inBubble(t, setup{tokenFile: file}, func(f *fixture) {
		useToken := func(token string) {
			if err := os.WriteFile(file, []byte(token+"\n"), 0o600); err != nil {
				f.t.Fatal(err)
			}
			f.setFault(func(w http.ResponseWriter, r *http.Request) bool {
				refuse := r.Method == http.MethodGet && r.Header.Get("Authorization") != "Bearer "+token
				if refuse {
					answerStatus(w, http.StatusUnauthorized, metav1.StatusReasonUnauthorized, "Unauthorized")
				}
				return refuse
			})
		}
		useToken("old")
		f.create(worker("w"), http.StatusCreated, "")
		useToken("new")
		pass(32 * time.Second) // for the next watch
		f.crash("w")
		f.want(breaker.Closed, 0, 0, 1)
		if f.requests("Bearer new") == 0 {
			f.t.Errorf("requests: %q", f.seen)
		}
	})
}
