package kube

import (
	"bytes"
	"context"
	"fmt"
	"io"
	"net/http"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

func TestSpentQuotaSeesOneTryASecondAndFlowResumes(t *testing.T) {
	inBubble(t, setup{toml: "breaker.hold = false"}, func(f *fixture) {
		f.setFault(refusing(http.StatusForbidden, metav1.StatusReasonForbidden, quota))
		for i := range 50 * 60 {
			got := f.post(f.t.Context(), podsPath, as("manager"), asJSON(worker(fmt.Sprint("w", i))))
			if !strings.Contains(got.Message, strings.TrimPrefix(quota, `pods "w" is forbidden: `)) || got.code == http.StatusTooManyRequests && got.header.Get("Retry-After") == "" {
				f.t.Fatalf("create %d got %+v", i, got)
			}
			pass(20 * time.Millisecond)
		}
		if all, dry := f.requests("POST "+podsPath), f.requests("dryRun=All Bearer manager"); all > 5+60 || all-dry > 5+5 {
			f.t.Errorf("the server saw %d creates in a minute, and %d were dry runs", all, dry)
		}
		if got := f.core.Statuses()[0].AtFault; got != "template" {
			f.t.Errorf("at fault for one workload's refusals: %q", got)
		}
		other := worker("other")
		other.Labels["app"] = "other"
		f.create(other, http.StatusForbidden, "")
		if got := f.core.Statuses()[0].AtFault; got != "namespace" {
			f.t.Errorf("at fault for two workloads' refusals: %q", got)
		}

		f.setFault(nil)
		pass(2 * time.Second)
		for i := range 8 {
			f.create(worker(fmt.Sprint("back", i)), http.StatusCreated, "")
		}
	})
}

func TestDryRunThatPassesInVainIsRepeatedLessOften(t *testing.T) {
	inBubble(t, setup{toml: "breaker.hold = false"}, func(f *fixture) {
		refuse := refusing(http.StatusInternalServerError, metav1.StatusReasonInternalError, "etcd is full")
		f.setFault(func(w http.ResponseWriter, r *http.Request) bool { return !r.URL.Query().Has("dryRun") && refuse(w, r) })
		for i := range 3000 {
			f.post(f.t.Context(), podsPath, as("manager"), asJSON(worker(fmt.Sprint("w", i))))
			pass(100 * time.Millisecond)
		}
		if got := f.requests("POST " + podsPath + " "); got > 25 {
			f.t.Errorf("the server saw %d real creates in 5 minutes", got)
		}
	})
}

func TestCrashBeforeAQuotaFaultLeavesItItsDryRuns(t *testing.T) {
	inBubble(t, setup{}, func(f *fixture) {
		f.create(worker("first"), http.StatusCreated, "")
		f.crash("first")
		f.setFault(refusing(http.StatusForbidden, metav1.StatusReasonForbidden, quota))
		for began := time.Now(); f.try(worker("a")).code != http.StatusForbidden || time.Since(began) < 5*time.Minute; {
			pass(time.Second)
		}
		f.setFault(nil)
		freed := time.Now()
		if f.create(worker("a"), http.StatusCreated, ""); time.Since(freed) > 2*time.Second {
			t.Errorf("the create went %v after the quota had room", time.Since(freed))
		}
		f.park("b") // the crash still wants a probe
	})
}

func TestJobsThatStayOverTheQuotaTakeNoOthersDryRuns(t *testing.T) {
	inBubble(t, setup{parks: true}, func(f *fixture) {
		var cured atomic.Bool
		f.setFault(onCreates(func(w http.ResponseWriter, r *http.Request) {
			body, _ := io.ReadAll(r.Body)
			time.Sleep(7 * time.Millisecond)
			if r.Body = io.NopCloser(bytes.NewReader(body)); cured.Load() && bytes.Contains(body, []byte(`"small"`)) {
				f.cluster.ServeHTTP(w, r)
				return
			}
			answerStatus(w, http.StatusForbidden, metav1.StatusReasonForbidden, quota)
		}))
		ctx, cancel := context.WithCancel(f.t.Context())
		var callers sync.WaitGroup
		ask := func(app, name string) {
			pod := worker(name)
			pod.Labels["app"] = app
			for ctx.Err() == nil && f.post(ctx, podsPath, as("manager"), asJSON(pod)).code != http.StatusCreated {
				time.Sleep(time.Second)
			}
		}
		for i := range 40 {
			callers.Go(func() { ask(fmt.Sprint("big", i%2), fmt.Sprint("b", i)) })
			time.Sleep(13 * time.Millisecond)
		}
		done := make(chan struct{})
		go func() { ask("small", "s"); close(done) }()
		time.Sleep(time.Minute)
		cured.Store(true)
		began := time.Now()
		<-done
		took := time.Since(began)
		cancel()
		callers.Wait()
		pass(5 * time.Second)
		if took > 2*time.Second {
			t.Errorf("back after %v", took)
		}
	})
}

func TestLossesAreWhatSparkItselfWouldCount(t *testing.T) {
	for spark, refusals := range map[string]int{"3.5.5": 0, "4.1.2": 0, "4.2.0-preview1": 1, "5.0.0": 1} {
		inBubble(t, setup{}, func(f *fixture) {
			executor := func(name string) *corev1.Pod {
				pod := worker(name)
				pod.Labels["spark-app-selector"], pod.Labels["spark-version"] = "etl", spark
				return pod
			}
			wantLosses := func(count int) {
				t.Helper()
				pass(0)
				if workload, _ := f.core.Find("jobs/etl"); workload.Losses().Count != count {
					t.Errorf("Spark %s: losses are %+v, want %d", spark, workload.Losses(), count)
				}
			}
			for _, name := range []string{"stuck", "late", "idle"} {
				f.create(executor(name), http.StatusCreated, "")
			}
			f.place("stuck", "n1")
			f.run("late")
			f.run("idle")
			pass(time.Hour)
			f.crash("late")
			wantLosses(1)
			f.setFault(refusing(http.StatusForbidden, metav1.StatusReasonForbidden, quota))
			f.create(executor("refused"), http.StatusForbidden, "")
			wantLosses(1 + refusals)
			f.cluster.Delete("jobs", "idle")
			wantLosses(0)
		})
	}
}
