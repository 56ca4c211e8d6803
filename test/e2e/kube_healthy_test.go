package e2e

import (
	"fmt"
	"net/http"
	"strings"
	"sync"
	"syscall"
	"testing"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/rmproxy/rmproxy/test/await"
	"github.com/rmproxy/rmproxy/test/cluster"
	"github.com/rmproxy/rmproxy/test/relay"
	"github.com/rmproxy/rmproxy/test/rmproxy"
)

func TestKubeCutLinkSpendsNoBudgetAndEndsAtOnce(t *testing.T) {
	t.Parallel()
	const cut = 20 * time.Second
	configs := []string{`mode = "observe"`, "", "breaker.budget = 10", "breaker = { budget = 10, hold = false }"}
	wire := relay.StartWire(t, strings.TrimPrefix(cluster.NewNamespace(t).URL, "https://"))
	var rigs []*rig
	for _, config := range configs {
		ns := cluster.NewNamespace(t)
		r := startRig(t, ns, rmproxy.Kubernetes{Upstream: "https://" + wire.Address, Token: ns.Token, Config: config})
		r.mustCreate(t, "before")
		rigs = append(rigs, r)
	}

	up, created := wire.Down(), make([]time.Time, len(rigs))
	var asking sync.WaitGroup
	for i, r := range rigs {
		asking.Go(func() {
			for n, end := 0, time.Now().Add(cut+soon); time.Now().Before(end); n++ {
				if r.create(t.Context(), workerPod(fmt.Sprint("w", n))).code == http.StatusCreated {
					created[i] = time.Now()
					return
				}
				time.Sleep(100 * time.Millisecond)
			}
		})
	}
	time.Sleep(cut)
	up()
	back := time.Now()
	asking.Wait()
	for i, r := range rigs {
		got := r.proxy.Workload(t)
		if created[i].IsZero() {
			t.Errorf("with %q no create has passed since: %+v", configs[i], got)
			continue
		}
		t.Logf("measured: with %q the first create came %.2f s after the link was back", configs[i], created[i].Sub(back).Seconds())
		if created[i].Sub(created[0]) > time.Second || strings.Contains(configs[i], "budget") && got.BudgetLeft != 10 {
			t.Errorf("with %q: %+v; want a whole budget, and a create within 1 s of observe mode's", configs[i], got)
		}
	}
}

func TestReloadRetimesACooldown(t *testing.T) {
	t.Parallel()
	file, keepState := newStateFile(t)
	config := func(cooldown string) string {
		return keepState + fmt.Sprintf("breaker = { failures = 2, cooldown = %q }", cooldown)
	}
	r, sidecar := newSidecarRig(t, config("1h"))
	wantProbeIn := func(least, most time.Duration) {
		t.Helper()
		if got := sidecar.Workload(t); got.State != "open" || time.Until(got.NextProbe) < least || time.Until(got.NextProbe) > most {
			t.Errorf("workload = %+v, want its probe in %v to %v", got, least, most)
		}
	}
	failPods(t, r, r.mustCreate(t, "a"), r.mustCreate(t, "b"))
	awaitOutcomes(t, sidecar.Proxy, soon, 0, 2)
	r.mustPark(t, "probe")

	crashOnceSaved(t, sidecar, file)
	sidecar.Configure(t, config("5m"))
	sidecar.Restart(t)
	wantProbeIn(4*time.Minute, 5*time.Minute)

	sidecar.Configure(t, config("10m"))
	sidecar.Signal(syscall.SIGHUP)
	awaitLogged(t, sidecar.Proxy, 1, "configuration reloaded")
	wantProbeIn(9*time.Minute, 10*time.Minute)

	sidecar.Configure(t, config("1s"))
	sidecar.Signal(syscall.SIGHUP)
	took := await.For(t, "the probe", soon, func() bool { return len(parkedPods(t, r.ns)) == 0 })
	t.Logf("measured: the probe went %.1f s after the reload", took.Seconds())
}

func TestKubeRepeatOfAPodThatExistsGets409WhileHeld(t *testing.T) {
	t.Parallel()
	for name, config := range map[string]string{
		"parking":      staysOpen,
		"no parking":   "breaker = { failures = 2, cooldown = '1h', hold = false, park = false }\n",
		"spent budget": "breaker = { budget = 2, hold = false }\n",
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			r, sidecar, file := newKeptRig(t, config)
			r.mustCreate(t, "live")
			failPods(t, r, r.mustCreate(t, "failed"), r.mustCreate(t, "deleted"))
			awaitOutcomes(t, sidecar.Proxy, soon, 0, 2)
			deletePod(t, r, "deleted")
			for range 2 {
				for _, pod := range []string{"live", "failed"} {
					if got := r.create(t.Context(), workerPod(pod)); got.status(t).Reason != metav1.StatusReasonAlreadyExists {
						t.Errorf("the repeat of %q got %v, want the server's 409", pod, got)
					}
				}
				crashOnceSaved(t, sidecar, file)
				sidecar.Restart(t)
			}
			if got := r.create(t.Context(), workerPod("deleted")); got.code != http.StatusTooManyRequests && !isParked(got.pod(t)) {
				t.Errorf("a pod that no longer exists got %v, want it held", got)
			}
		})
	}
}
