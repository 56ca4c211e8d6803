package e2e

import (
	"context"
	"fmt"
	"hash/crc32"
	"math/rand/v2"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/fields"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/tools/cache"

	"github.com/rmproxy/rmproxy/test/await"
	"github.com/rmproxy/rmproxy/test/cluster"
	"github.com/rmproxy/rmproxy/test/loopback"
	"github.com/rmproxy/rmproxy/test/process"
	"github.com/rmproxy/rmproxy/test/rmproxy"
	"github.com/rmproxy/rmproxy/test/suite"
)

func TestStateLosesNothingInKills(t *testing.T) {
	t.Parallel()
	const budget = 100_000
	kills := 100
	if testing.Short() {
		kills = 10
	}
	r, sidecar, _ := newKeptRig(t, fmt.Sprintf("limiter.rate = 100\nbreaker = { failures = 10_000, budget = %d }\n", budget))
	fates := decideFates(t, r.ns)
	// A pod that went past the proxy, and is like the others in all else, is not the proxy's to count.
	stranger := workerPod("")
	stranger.GenerateName = "stranger-"
	r.mustCreate(t, "first")

	asking, stop := context.WithCancel(t.Context())
	var askers sync.WaitGroup
	defer askers.Wait()
	defer stop()
	for _, prefix := range []string{"named-", "generated-", "generated-"} {
		askers.Go(func() { keepAsking(asking, r.podClient, prefix) })
	}
	random, workload, state := rand.New(rand.NewPCG(1, 1)), r.ns.Name+"/job", "closed"
	var orders, lostOrders int
	for kill := range kills {
		life := 300 * time.Millisecond
		if kill%10 == 9 {
			life = 3 * time.Second // which outlasts the replay and the list
		}
		time.Sleep(time.Duration(random.Int64N(int64(life))))
		if state == "paused" && random.IntN(2) == 0 {
			sidecar.Operate(t, workload, "resume")
			state, orders = "closed", orders+1
			time.Sleep(time.Duration(random.Int64N(2) * random.Int64N(int64(100*time.Millisecond)))) // for kills among the releases
		} else if state == "closed" && random.IntN(4) == 0 {
			sidecar.Operate(t, workload, "pause")
			state, orders = "paused", orders+1
		}
		sidecar.Crash()
		if _, err := r.ns.Pods().Create(t.Context(), stranger, metav1.CreateOptions{}); err != nil {
			t.Fatal(err)
		}
		sidecar.Restart(t)
		if got := sidecar.Workload(t).State; got != state {
			state, lostOrders = got, lostOrders+1
		}
	}
	stop()
	askers.Wait()
	sidecar.Operate(t, workload, "resume")

	var got rmproxy.Workload
	agrees := func() bool {
		got = sidecar.Workload(t)
		return got.Failed == int(fates.failed.Load()) && got.Started == int(fates.running.Load()) && got.BudgetLeft == budget-got.Failed &&
			got.Starting+got.Parked == 0
	}
	await.For(t, "every pod to meet its fate", time.Minute, func() bool {
		pending, err := r.ns.Pods().List(t.Context(), metav1.ListOptions{FieldSelector: "status.phase=Pending"})
		return err == nil && len(pending.Items) == 0
	})
	if !await.Within(soon, agrees) || await.Within(3*time.Second, func() bool { return !agrees() }) || lostOrders > 0 {
		t.Errorf("workload = %+v", got)
	}
	t.Logf("measured: in %d kills, %d pods failed and %d were counted; %d ran and %d were counted; %d of %d orders were lost",
		kills, fates.failed.Load(), got.Failed, fates.running.Load(), got.Started, lostOrders, orders)
}

// keepAsking repeats a create that got no answer, if its pod has a name.
func keepAsking(ctx context.Context, client *podClient, prefix string) {
	for n := 0; ctx.Err() == nil; time.Sleep(rand.N(100 * time.Millisecond)) {
		pod := workerPod(fmt.Sprint(prefix, n))
		if prefix == "generated-" {
			pod.Name, pod.GenerateName = "", prefix
		}
		if client.create(context.WithoutCancel(ctx), pod).err == nil {
			n++
		}
	}
}

// fates counts what has become of the pods that went through the proxy.
type fates struct{ failed, running atomic.Int64 }

// decideFates has one pod in four run and the rest fail, as soon as they have no gate. Half of
// those that fail are deleted at once.
func decideFates(t *testing.T, ns *cluster.Namespace) *fates {
	t.Helper()
	f, decided, ctx := new(fates), map[types.UID]bool{}, t.Context()
	var deciding sync.WaitGroup
	decide := func(object any) {
		pod := object.(*corev1.Pod)
		if isParked(*pod) || decided[pod.UID] {
			return
		}
		decided[pod.UID] = true
		lot, phase, count := crc32.ChecksumIEEE([]byte(pod.UID))%8, corev1.PodFailed, &f.failed
		if lot < 2 {
			phase, count = corev1.PodRunning, &f.running
		}
		if pod.GenerateName != "stranger-" {
			count.Add(1)
		}
		deciding.Go(func() {
			status := fmt.Appendf(nil, `{"status":{"phase":%q}}`, phase)
			_, err := ns.Pods().Patch(ctx, pod.Name, types.MergePatchType, status, metav1.PatchOptions{}, "status")
			// A named pod stays, or the repeat of its create would make another.
			if err == nil && lot >= 5 && pod.GenerateName != "" {
				err = ns.Pods().Delete(ctx, pod.Name, metav1.DeleteOptions{})
			}
			if err != nil && ctx.Err() == nil {
				t.Error(err)
			}
		})
	}
	_, informer := cache.NewInformerWithOptions(cache.InformerOptions{
		ListerWatcher: cache.NewListWatchFromClient(ns.Core.RESTClient(), "pods", ns.Name, fields.Everything()),
		ObjectType:    &corev1.Pod{},
		Handler:       cache.ResourceEventHandlerFuncs{AddFunc: decide, UpdateFunc: func(_, object any) { decide(object) }},
	})
	deciding.Go(func() { informer.RunWithContext(ctx) })
	t.Cleanup(deciding.Wait)
	return f
}

func TestStateKeepsEachOrderThatWasAnswered(t *testing.T) {
	t.Parallel()
	r, sidecar, _ := newKeptRig(t, staysOpen)
	failPods(t, r, r.mustCreate(t, "a"), r.mustCreate(t, "b"))
	awaitOutcomes(t, sidecar.Proxy, soon, 0, 2)
	workload := sidecar.Workload(t).Name
	for _, order := range [][2]string{{"pause", "paused"}, {"resume", "open"}, {"reset", "closed"}} {
		for range 2 { // the first begins the pause between two writes
			sidecar.Operate(t, workload, "pause")
			sidecar.Operate(t, workload, "resume")
		}
		sidecar.Operate(t, workload, order[0])
		sidecar.Crash()
		sidecar.Restart(t)
		if got := sidecar.Workload(t).State; got != order[1] {
			t.Errorf("after a %s and a kill the state is %s, want %s", order[0], got, order[1])
		}
	}

	defer sidecar.FillDisk(t)()
	code, body := loopback.Call(t, http.MethodPost, sidecar.AdminURL+"/api/v1/workloads/"+workload+"/pause")
	if code != http.StatusInternalServerError || !strings.Contains(string(body), "file too large") || sidecar.Workload(t).State != "paused" {
		t.Errorf("a pause that cannot be stored got %d %s, want it in force, and 500 with the cause", code, body)
	}
}

func TestStateFileServesOneProxyAtATime(t *testing.T) {
	t.Parallel()
	r, first, file := newKeptRig(t, "breaker.budget = 1\n")
	failPods(t, r, r.mustCreate(t, "a"))
	awaitOutcomes(t, first.Proxy, soon, 0, 1)

	dir := t.TempDir()
	config := filepath.Join(dir, "config.toml")
	suite.WriteFile(t, config, fmt.Sprintf("state.file = %q\nadmin.listen = '127.0.0.1:0'\n%s", file,
		rmproxy.KubernetesTable(t, "127.0.0.1:0", r.ns.URL, r.ns.Token)))
	out, err := process.Run(process.Spec{Name: "second", Dir: dir, Args: []string{rmproxy.Binary(t), "run", "--config", config}}, soon)
	host, _ := os.Hostname()
	if holder := fmt.Sprintf("process %d on %s", first.Pid(), host); err == nil || !strings.Contains(out, file) || !strings.Contains(out, holder) {
		t.Errorf("a second proxy: %v; want a refusal that names %s and %s", err, file, holder)
	}

	for _, end := range []func(){func() { first.Crash() }, func() { first.Stop(t) }} {
		end()
		first.Restart(t)
		if got := first.Workload(t); got.State != "exhausted" {
			t.Errorf("the replacement has %+v, want it exhausted", got)
		}
	}
}

// newKeptRig is newSidecarRig with a state file.
func newKeptRig(t *testing.T, config string) (r *rig, sidecar *rmproxy.Sidecar, file string) {
	t.Helper()
	file, keepState := newStateFile(t)
	r, sidecar = newSidecarRig(t, keepState+config)
	return r, sidecar, file
}
