package bench

import (
	"fmt"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/rmproxy/rmproxy/internal/demo/kubesim"
	"github.com/rmproxy/rmproxy/test/await"
	"github.com/rmproxy/rmproxy/test/loopback"
	"github.com/rmproxy/rmproxy/test/relay"
	"github.com/rmproxy/rmproxy/test/rmproxy"
)

const (
	largePods, largePodBytes, largeMemoryMiB = 12_000, 100_000, 128
	// missedPods change while the link is down, which is as many as the simulated cluster can replay.
	missedPods = 900
)

func TestLargePods(t *testing.T) {
	for _, workloads := range []int{10, 100} {
		t.Run(fmt.Sprint(workloads), func(t *testing.T) { measureLargePods(t, workloads) })
	}
}

func measureLargePods(t *testing.T, workloads int) {
	t.Helper()
	cluster, listen := kubesim.New(), loopback.Address()
	server := httptest.NewUnstartedServer(cluster)
	server.TLS, server.EnableHTTP2 = loopback.Cert(t).ServerTLS(), true
	server.StartTLS()
	t.Cleanup(server.Close)
	wire := relay.StartWire(t, server.Listener.Addr().String())
	proxy := rmproxy.Supervise(t, rmproxy.PlainBinary(t), rmproxy.KubernetesTable(t, listen, "https://"+wire.Address, token))
	proxy.Configure(t, unlimited+"[breaker]\nstable_after = '1h'\n") // so that a late crash shows in the counts
	proxy.Restart(t)
	for i := range largePods {
		response, err := http.Post("http://"+listen+"/api/v1/namespaces/large/pods", "application/json", strings.NewReader(fmt.Sprintf(
			`{"metadata":{"name":"w%d","labels":{"app":"w%d"}},"spec":{"containers":[{"name":"main","image":"worker:1"}]}}`, i, i%workloads)))
		if err != nil || response.Body.Close() != nil || response.StatusCode != http.StatusCreated {
			t.Fatalf("create %d: %+v, %v", i, response, err)
		}
	}
	judge := func(when string, started, failed int) {
		t.Helper()
		took := await.For(t, "each pod to be followed "+when, 20*time.Minute, func() bool {
			var sum rmproxy.Workload
			for _, w := range proxy.Workloads(t) {
				sum.Started, sum.Failed = sum.Started+w.Started, sum.Failed+w.Failed
			}
			return sum.Started == started && sum.Failed == failed && proxy.Metric(t, `rmproxy_pod_watches{health="down"}`) == 0
		})
		t.Logf("it took %v", took.Round(time.Second))
		results.judgeMemory(t, fmt.Sprintf("Memory: peak with 12,000 pods of 100 KB in %d workloads, %s", workloads, when),
			float64(proxy.PeakMemory(t)), largeMemoryMiB)
	}

	// The pods grow only now, so that the simulated cluster can hold one copy of their bulk.
	proxy.Crash()
	bulk := []corev1.EnvVar{{Name: "PLAN", Value: strings.Repeat("x", largePodBytes)}}
	for i := range largePods {
		cluster.Update("large", fmt.Sprint("w", i), func(pod *corev1.Pod) { pod.Spec.Containers[0].Env, pod.Status.Phase = bulk, corev1.PodRunning })
	}
	proxy.Restart(t)
	judge("after a restart", largePods, 0)

	up := wire.Down()
	await.For(t, "each watch to be down", time.Minute, func() bool {
		return proxy.Metric(t, `rmproxy_pod_watches{health="down"}`) == float64(workloads)
	})
	for i := range missedPods {
		cluster.Update("large", fmt.Sprint("w", i), func(pod *corev1.Pod) { pod.Status.Phase = corev1.PodFailed })
	}
	up()
	judge("after a dropped link", largePods-missedPods, missedPods)
}
