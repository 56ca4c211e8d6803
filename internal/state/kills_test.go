package state

import (
	"bytes"
	"encoding/json"
	"fmt"
	"log/slog"
	"math/rand/v2"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/rmproxy/rmproxy/breaker"
	"github.com/rmproxy/rmproxy/internal/admission"
	"github.com/rmproxy/rmproxy/internal/demo/kubesim"
	"github.com/rmproxy/rmproxy/test/memnet"
)

// A world is a cluster, and the present life of its proxy.
type world struct {
	*process

	t        *testing.T
	path     string
	cluster  *kubesim.Cluster
	upstream *memnet.Server
	holding  chan hold
}

// A hold keeps back the answer to the next create, until end is closed.
type hold struct {
	end    chan struct{}
	stores bool
}

func inWorld(t *testing.T, test func(*world)) {
	t.Helper()
	path := filepath.Join(t.TempDir(), "state.json")
	synctest.Test(t, func(t *testing.T) {
		w := &world{t: t, path: path, cluster: kubesim.New(), holding: make(chan hold, 1)}
		w.upstream = memnet.Serve(t, w)
		w.restart()
		test(w)
	})
}

func (w *world) restart() {
	w.process = startWith(w.t, w.path, w.upstream, "breaker.failures = 10_000\nlimiter.burst = 1000")
}

func (w *world) ServeHTTP(rw http.ResponseWriter, r *http.Request) {
	switch {
	case r.Method != http.MethodPost:
		w.cluster.ServeHTTP(rw, r)
	case strings.HasSuffix(r.URL.Path, "/jobs"):
		rw.Header().Set("Content-Type", "application/json")
		rw.WriteHeader(http.StatusCreated)
		fmt.Fprint(rw, `{"apiVersion":"batch/v1","kind":"Job","metadata":{"name":"j","uid":"j"}}`)
	case len(w.holding) > 0:
		held := <-w.holding
		if held.stores {
			w.cluster.ServeHTTP(httptest.NewRecorder(), r)
		}
		<-held.end
		rw.WriteHeader(http.StatusUnauthorized) // for a process that is dead, and must do no more
	default:
		w.cluster.ServeHTTP(rw, r)
	}
}

// post returns the name of what it has made. A name that ends in a dash is a generateName.
func post(to http.Handler, name string, owners ...metav1.OwnerReference) string {
	pod := corev1.Pod{Spec: corev1.PodSpec{Containers: []corev1.Container{{Name: "main"}}}}
	if pod.Name, pod.Labels, pod.OwnerReferences = name, map[string]string{"app": "etl", "job-name": "j"}, owners; strings.HasSuffix(name, "-") {
		pod.Name, pod.GenerateName = "", name
	}
	body, _ := json.Marshal(pod)
	answer := httptest.NewRecorder()
	to.ServeHTTP(answer, httptest.NewRequest(http.MethodPost, "/api/v1/namespaces/jobs/pods", bytes.NewReader(body)))
	_ = json.Unmarshal(answer.Body.Bytes(), &pod)
	return pod.Name
}

func (w *world) fail(name string, deleted bool) {
	if w.cluster.Update("jobs", name, func(pod *corev1.Pod) { pod.Status.Phase = corev1.PodFailed }); deleted {
		w.cluster.Delete("jobs", name)
	}
}

// postUnanswered makes a pod whose create stays under way until end is called.
func (w *world) postUnanswered(name string) (made string, end func()) {
	held, before := make(chan struct{}), map[string]bool{}
	for _, pod := range w.cluster.Pods() {
		before[pod.Name] = true
	}
	w.holding <- hold{held, true}
	go post(w.proxy, name)
	synctest.Wait()
	for _, pod := range w.cluster.Pods() {
		if !before[pod.Name] {
			made = pod.Name
		}
	}
	return made, func() { close(held) }
}

func (w *world) want(failed int) {
	w.t.Helper()
	pass(2 * time.Minute)
	if got := w.core.Statuses()[0]; got.Failed != failed || got.Starting != 0 || len(w.core.Snapshots()[0].Starts) > 0 {
		w.t.Errorf("%+v with the starts %+v, want %d failed and none left", got, w.core.Snapshots()[0].Starts, failed)
	}
}

func TestEachPodThatFailsIsCountedOnceThroughRandomKills(t *testing.T) {
	inWorld(t, func(w *world) {
		random, failed := rand.New(rand.NewPCG(1, 1)), 0
		name := func() string {
			failed++
			return []string{"w-", fmt.Sprint("w", failed)}[random.IntN(2)]
		}
		for range 100 {
			var live []string
			var ends []func()
			for range 1 + random.IntN(6) {
				switch random.IntN(5) {
				case 0:
					made, end := w.postUnanswered(name())
					live, ends = append(live, made), append(ends, end)
				case 1, 2:
					live = append(live, post(w.proxy, name()))
				case 3:
					w.fail(post(w.cluster, "stranger-"), false)
				}
				if len(live) > 0 && random.IntN(3) == 0 {
					w.fail(live[0], random.IntN(2) == 0)
					live = live[1:]
				}
				pass([]time.Duration{0, 30 * time.Millisecond, 200 * time.Millisecond, 1500 * time.Millisecond}[random.IntN(4)])
			}
			w.kill(t)
			for _, end := range ends {
				end()
			}
			for _, name := range live {
				w.fail(name, random.IntN(2) == 0)
			}
			w.restart()
		}
		w.want(failed)
	})
}

func TestCreateThatMadeNoPodTakesNoneThatWasCountedOrIsNew(t *testing.T) {
	inWorld(t, func(w *world) {
		w.fail(post(w.proxy, "taken"), false)
		pass(time.Second)
		_, end := w.postUnanswered("taken")
		w.kill(t)
		end()
		w.cluster.Update("jobs", "taken", func(pod *corev1.Pod) { pod.Generation++ })
		w.restart()
		pass(5 * time.Second)
		w.cluster.Delete("jobs", "taken")
		w.fail(post(w.proxy, "taken"), false)
		w.want(2)
	})
}

func TestPodThatEndsInMidSaveIsNotTakenByAnotherCreate(t *testing.T) {
	inWorld(t, func(w *world) {
		lost := hold{end: make(chan struct{})}
		defer close(lost.end)
		w.holding <- lost
		go post(w.proxy, "w-")
		synctest.Wait()
		counted := post(w.proxy, "w-")
		pass(time.Second)
		w.midSave <- func() {
			w.fail(counted, false)
			time.Sleep(time.Millisecond)
		}
		if err := w.keeper.Flush(w.t.Context()); err != nil {
			t.Fatal(err)
		}
		w.kill(t)
		w.restart()
		w.want(1)
	})
}

func TestUnsavedPodIsFoundInAListIfItsNewsHasExpired(t *testing.T) {
	inWorld(t, func(w *world) {
		old := post(w.cluster, "w-")
		pass(time.Minute)
		w.fail(post(w.proxy, "first"), false)
		made := post(w.proxy, "w-")
		w.kill(t)
		w.fail(made, false)
		for range kubesim.HistoryLimit {
			w.cluster.Update("jobs", old, func(pod *corev1.Pod) { pod.Generation++ })
		}
		w.restart()
		w.want(2)
	})
}

func TestQuietWatchStaysReplayable(t *testing.T) {
	inWorld(t, func(w *world) {
		post(w.proxy, "w")
		pass(time.Second)
		for range kubesim.HistoryLimit {
			w.cluster.Update("jobs", "w", func(pod *corev1.Pod) { pod.Generation++ })
			synctest.Wait()
		}
		pass(time.Minute)
		w.kill(t)
		w.fail("w", true)
		w.restart()
		w.want(1)
	})
}

func TestJobsPodsAreCountedAfterAKill(t *testing.T) {
	for _, saved := range []time.Duration{0, time.Second} {
		inWorld(t, func(w *world) {
			w.proxy.ServeHTTP(httptest.NewRecorder(), httptest.NewRequest(http.MethodPost, "/apis/batch/v1/namespaces/jobs/jobs",
				strings.NewReader(`{"metadata":{"name":"j"},"spec":{"template":{"spec":{"containers":[{"name":"main"}]}}}}`)))
			pass(saved)
			for range 3 {
				w.kill(t)
				w.fail(post(w.cluster, "j-", metav1.OwnerReference{Kind: "Job", Name: "j", UID: "j", Controller: new(true)}), false)
				w.restart()
				pass(5 * time.Second)
			}
			w.want(3)
		})
	}
}

func TestFlushStoresAtOnceOrSaysWhyNot(t *testing.T) {
	inWorld(t, func(w *world) {
		workload, _ := w.core.Workload("batch/etl", admission.Generic)
		workload.Pause()
		err := w.keeper.Flush(w.t.Context())
		w.kill(t)
		if w.restart(); err != nil || w.core.Statuses()[0].State != breaker.Paused {
			t.Errorf("%v, %+v", err, w.core.Statuses())
		}
		_, _ = os.Remove(w.path), os.Mkdir(w.path, 0o700)
		if err := w.keeper.Flush(w.t.Context()); err == nil || !strings.Contains(err.Error(), w.path) {
			t.Errorf("got %v, want an error that names the file", err)
		}
	})
}

func TestSecondProxyIsRefusedAndAReplacementIsNot(t *testing.T) {
	inWorld(t, func(w *world) {
		log := slog.New(slog.DiscardHandler)
		_, err := Open(w.path, admission.New(nil, log), log)
		if text := fmt.Sprint(err); !strings.Contains(text, w.path) || !strings.Contains(text, fmt.Sprint("process ", os.Getpid())) {
			t.Errorf("got %v, want the file and its holder", err)
		}
		w.stop()
		began := time.Now()
		if w.restart(); time.Since(began) > 0 {
			t.Errorf("the replacement waited %v", time.Since(began))
		}
	})
}
