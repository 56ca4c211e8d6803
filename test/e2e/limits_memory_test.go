package e2e

import (
	"context"
	"fmt"
	"net/http"
	"strings"
	"sync"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/rmproxy/rmproxy/test/await"
)

func TestLimitsLargePodsComeThroughARestartAndADroppedLink(t *testing.T) {
	long(t)
	const workloads, each, limit = 10, 120, 128 * mib
	r := prepareLimitsRig(t)
	r.proxy.Configure(t, "")
	r.proxy.Restart(t)
	t.Cleanup(func() { // the server is shared
		if err := r.ns.Pods().DeleteCollection(context.WithoutCancel(t.Context()), metav1.DeleteOptions{}, metav1.ListOptions{}); err != nil {
			t.Log(err)
		}
	})
	var creating sync.WaitGroup
	for w := range workloads {
		creating.Go(func() {
			for i := range each {
				pod := workerPod(fmt.Sprintf("w%d-%d", w, i))
				pod.Labels["app"], pod.Spec.Containers[0].Env = fmt.Sprint("w", w), []corev1.EnvVar{{Name: "PLAN", Value: strings.Repeat("x", 100_000)}}
				if got := r.create(t.Context(), pod); got.code != http.StatusCreated {
					t.Errorf("answer = %.300v", got)
					return
				}
			}
		})
	}
	creating.Wait()

	// Some pods of each workload begin to run while the proxy cannot see them. It has come through
	// when it has counted those, has listed, and has seen one more of each on its new watch.
	running := 0
	run := func(n int) {
		for range n {
			for w := range workloads {
				if _, err := r.ns.Pods().Patch(t.Context(), fmt.Sprintf("w%d-%d", w, running), types.MergePatchType,
					[]byte(`{"status":{"phase":"Running"}}`), metav1.PatchOptions{}, "status"); err != nil {
					t.Fatal(err)
				}
			}
			running++
		}
	}
	wantWithinLimit := func(when string) {
		t.Helper()
		for range 2 {
			await.For(t, "each pod to be followed "+when, 2*time.Minute, func() bool {
				var started, starting int
				for _, w := range r.proxy.Workloads(t) {
					started, starting = started+w.Started, starting+w.Starting
				}
				return started == workloads*running && starting == workloads*(each-running)
			})
			time.Sleep(3 * time.Second) // for the replay to end
			run(1)
		}
		peak := r.proxy.PeakMemory(t)
		t.Logf("measured: at most %d MiB resident %s", peak/mib, when)
		if peak > limit {
			t.Errorf("want at most %d MiB", limit/mib)
		}
	}
	wantWithinLimit("while the pods were made")

	r.proxy.Crash()
	run(10)
	r.proxy.Restart(t)
	wantWithinLimit("after a restart")

	r.network.Down()
	run(10)
	r.network.Up()
	wantWithinLimit("after a dropped link")
}
