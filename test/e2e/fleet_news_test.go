package e2e

import (
	"encoding/json"
	"fmt"
	"regexp"
	"slices"
	"strings"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/rmproxy/rmproxy/test/await"
	"github.com/rmproxy/rmproxy/test/cluster"
	"github.com/rmproxy/rmproxy/test/kubelet"
	"github.com/rmproxy/rmproxy/test/suite"
	"github.com/rmproxy/rmproxy/test/valkey"
)

type fleetView struct {
	Proxies      int
	FallbackRate float64 `json:"fallback_rate"`
	News         struct{ Nodes, Images, Workloads []string }
}

func (m *fleetMember) view(t *testing.T) fleetView {
	t.Helper()
	var answer struct{ Fleet fleetView }
	if err := json.Unmarshal([]byte(m.proxy.Page(t, "/api/v1/workloads")), &answer); err != nil {
		t.Fatal(err)
	}
	return answer.Fleet
}

// place creates a worker, on the node if one is named.
func (m *fleetMember) place(t *testing.T, node string) corev1.Pod {
	t.Helper()
	pod := workerPod(fmt.Sprint(m.job, "-", m.sent.Add(1)))
	pod.Labels["app"], pod.Spec.NodeName = m.job, node
	return m.create(t.Context(), pod).pod(t)
}

// startGuardedStore returns a store, and a [fleet] table whose user has just the rights that docs/fleet.md gives.
func startGuardedStore(t *testing.T) (*valkey.Server, string) {
	t.Helper()
	store := valkey.Start(t, valkey.Options{Password: "the admin's"})
	rules := strings.Fields("on ~rate:rmproxy:* +eval +evalsha +time +get +set +select")
	if err := store.Client.ACLSetUser(t.Context(), "rmproxy", append(rules, ">"+storePassword)...).Err(); err != nil {
		t.Fatal(err)
	}
	return store, fmt.Sprintf("[fleet]\nurl = 'redis://rmproxy@%s'\npassword_file = %q\n", store.Address, suite.TempFile(t, storePassword))
}

// wantNoFreeText checks each line of news in the store.
func wantNoFreeText(t *testing.T, store *valkey.Server, subject string) {
	t.Helper()
	board := store.Client.Get(t.Context(), "rate:rmproxy:default:news").Val()
	if !regexp.MustCompile(`^((node ` + subject + `|(images|recovered) [0-9a-f]{32}) [0-9a-f]{16} \d+\n)+$`).MatchString(board) {
		t.Errorf("the store holds:\n%s", board)
	}
}

func TestFleetNewsOfANode(t *testing.T) {
	t.Parallel()
	ns := cluster.NewNamespace(t)
	store, config := startGuardedStore(t)
	members := startFleet(t, ns, 3, config)
	nodes := kubelet.StartPool(t, ns, kubelet.Pool{Nodes: 2}, kubelet.None)
	good, bad, newcomer := nodes.Nodes[0], nodes.Nodes[1], members[2]
	nodes.SetNodeFault(bad, kubelet.Reject)
	for i, m := range members[:2] {
		for _, node := range []string{good, good, good, bad, bad} {
			m.place(t, node)
		}
		if i == 0 {
			await.For(t, "one job's report", fleetTime, func() bool {
				return strings.Contains(store.Client.Get(t.Context(), "rate:rmproxy:default:news").Val(), bad)
			})
			time.Sleep(6 * time.Second)
			if got := newcomer.view(t).News.Nodes; got != nil {
				t.Errorf("one job's failures made news of %v", got)
			}
		}
	}
	took := await.For(t, "the news", fleetTime, func() bool { return slices.Equal(newcomer.view(t).News.Nodes, []string{bad}) })
	wantNoFreeText(t, store, bad)
	if out := operate(t, 0, "status", "--admin="+newcomer.proxy.AdminURL); !strings.Contains(out, bad) {
		t.Errorf("status printed %s", out)
	}

	// The bad node is the emptier one, so the scheduler would choose it.
	const workers = 8
	for range workers {
		newcomer.place(t, "")
	}
	awaitOutcomes(t, newcomer.proxy.Proxy, soon, workers, 0)
	t.Logf("measured: a third job knew of the node %.1f s after the second had met it, and lost none of %d workers", took.Seconds(), workers)
}

func TestFleetNewsOfAnImage(t *testing.T) {
	t.Parallel()
	ns := cluster.NewNamespace(t)
	store, config := startGuardedStore(t)
	const breaker = "breaker = {failures = 2, cooldown = '%s', max_cooldown = '%[1]s'}\n"
	members := startFleet(t, ns, 3, fmt.Sprintf(breaker, "1h")+config)
	scout, waiter, healthy := startFleet(t, ns, 1, fmt.Sprintf(breaker, "10s")+config)[0], members[1], members[2]
	node := kubelet.StartByPod(t, ns, func(pod *corev1.Pod) kubelet.Fault {
		return map[bool]kubelet.Fault{true: kubelet.None, false: kubelet.Crash}[pod.Labels["app"] == healthy.job]
	})
	for _, m := range []*fleetMember{scout, waiter} {
		m.place(t, "")
		m.place(t, "")
		awaitOutcomes(t, m.proxy.Proxy, soon, 0, 2)
	}
	waiter.place(t, "")
	await.For(t, "the news", fleetTime, func() bool {
		return len(healthy.view(t).News.Images) == 1 && slices.Equal(waiter.view(t).News.Workloads, []string{ns.Name + "/" + waiter.job})
	})
	wantNoFreeText(t, store, "")
	if pod := healthy.place(t, ""); isParked(pod) || healthy.proxy.Workload(t).State != "closed" {
		t.Errorf("a job that has not failed is held: %+v", healthy.proxy.Workload(t))
	}
	awaitOutcomes(t, healthy.proxy.Proxy, soon, 1, 0)
	if got := waiter.proxy.Workload(t); got.State != "open" || got.Parked != 1 {
		t.Fatalf("before any recovery: %+v", got)
	}

	node.SetFault(kubelet.None)
	scout.place(t, "")
	awaitOutcomes(t, scout.proxy.Proxy, fleetTime, 1, 2)
	took := await.For(t, "the other job's probe", soon, func() bool { return waiter.proxy.Workload(t).Started == 1 })
	t.Logf("measured: a job with an hour of cool-down ran %.1f s after another's probe", took.Seconds())
}

func TestFleetFallsBackToAShare(t *testing.T) {
	t.Parallel()
	const size, rate, burst, span = 4, 4, 4, 8 * time.Second
	ns := cluster.NewNamespace(t)
	store, config := startGuardedStore(t)
	members := startFleet(t, ns, size, fmt.Sprintf("%srate = %d\nburst = %d", config, rate, burst))
	counted := func() bool {
		return !slices.ContainsFunc(members, func(m *fleetMember) bool { return m.view(t).Proxies != size })
	}
	await.For(t, "each proxy to know their number", fleetTime, counted)
	store.Kill()
	members.awaitShared(t, false)

	began := time.Now()
	stop := members.demand(t, 2)
	time.Sleep(span)
	stop()
	creates, allowed := len(ns.Creates(t)), burst+rate*time.Since(began).Seconds()
	t.Logf("measured: without the store, %d proxies made %d creates of the %.0f that the fleet allows", size, creates, allowed)
	if float64(creates) > allowed || float64(creates) < 0.7*allowed {
		t.Errorf("%d creates, want most of %.0f and no more", creates, allowed)
	}

	if got := members[0].view(t); got.FallbackRate != rate/size {
		t.Errorf("the proxy shows %+v", got)
	}
}
