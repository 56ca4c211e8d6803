package e2e

import (
	"encoding/json"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/rmproxy/rmproxy/test/await"
	"github.com/rmproxy/rmproxy/test/cluster"
	"github.com/rmproxy/rmproxy/test/kubelet"
	"github.com/rmproxy/rmproxy/test/rmproxy"
	"github.com/rmproxy/rmproxy/test/suite"
)

func TestStateCountsWhatFailedMeanwhileOnce(t *testing.T) {
	t.Parallel()
	file, keepState := newStateFile(t)
	r, sidecar := newSidecarRig(t, staysOpen+keepState)
	left, deleted, later := r.mustCreate(t, "left"), r.mustCreate(t, "deleted"), r.mustCreate(t, "later")
	failPods(t, r, r.mustCreate(t, "a"), r.mustCreate(t, "b"))
	awaitOutcomes(t, sidecar.Proxy, soon, 0, 2)
	want := sidecar.Workload(t)
	wantMoreFailures := func(n int) {
		t.Helper()
		want.Failed, want.Starting, want.BudgetLeft = want.Failed+n, want.Starting-n, want.BudgetLeft-n
		awaitOutcomes(t, sidecar.Proxy, soon, 0, want.Failed)
		wantWorkload(t, sidecar.Proxy, want)
	}

	crashOnceSaved(t, sidecar, file)
	failPods(t, r, left, deleted)
	deletePod(t, r, deleted.Name)
	sidecar.Restart(t)
	wantMoreFailures(2)

	// The watch tells of this failure after it has told of the others again.
	crashOnceSaved(t, sidecar, file)
	sidecar.Restart(t)
	failPods(t, r, later)
	wantMoreFailures(1)
	r.mustPark(t, "late")
}

func TestStateLetsFlinkCarryOnAfterAKill(t *testing.T) {
	t.Parallel()
	ns := cluster.NewNamespace(t)
	flink := newFlink(t, ns, outageWorkers)
	node := kubelet.Start(t, ns, kubelet.Crash)
	file, keepState := newStateFile(t)
	sidecar := rmproxy.StartSidecar(t, rmproxy.Kubernetes{
		Upstream: ns.URL, Token: ns.Token, Config: keepState + "breaker = { cooldown = '45s', budget = 100 }\n",
	})
	manager := flink.Start(t, sidecar.URL)
	// A kill that cut off a create's answer would leave Flink with a pod too many.
	await.For(t, "every start to have failed, and Flink to have its parked replacement", time.Minute, func() bool {
		got := sidecar.Workload(t)
		return got.State == "open" && got.Failed == got.Admitted && got.Parked == outageWorkers &&
			strings.Count(manager.Log(), " is created.") == got.Admitted+got.Parked
	})
	before := sidecar.Workload(t)

	crashOnceSaved(t, sidecar, file)
	node.SetFault(kubelet.None)
	sidecar.Restart(t)
	after := sidecar.Workload(t)
	if after.State != "open" || after.NextProbe.Sub(before.NextProbe).Abs() > time.Second || after.BudgetLeft != before.BudgetLeft {
		t.Errorf("workload = %+v, want the cool-down and budget of %+v", after, before)
	}

	if await.Within(time.Until(before.NextProbe)-time.Second, func() bool { return node.Healthy() > 0 }) {
		t.Errorf("a worker ran in a cool-down that lasted until %v", before.NextProbe)
	}
	await.For(t, "all workers to run", recoveryLimit, func() bool { return manager.Exited() || node.Healthy() >= outageWorkers })
	if manager.Exited() {
		t.Fatalf("Flink exited with code %d", manager.ExitCode())
	}
	t.Logf("measured: %d failed starts before the kill; all workers ran %.0f s after the cool-down", before.Failed, time.Since(before.NextProbe).Seconds())
	awaitOutcomes(t, sidecar.Proxy, soon, outageWorkers, before.Failed)
}

func TestStateFileThatIsDamagedIsSetAside(t *testing.T) {
	t.Parallel()
	const damaged = `{"format": 1, "workloads": [{"na`
	file, keepState := newStateFile(t)
	suite.WriteFile(t, file, damaged)
	r, sidecar := newSidecarRig(t, keepState)
	failPods(t, r, r.mustCreate(t, "worker"))
	awaitOutcomes(t, sidecar.Proxy, soon, 0, 1)
	crashOnceSaved(t, sidecar, file)

	aside, _ := filepath.Glob(file + ".damaged-*")
	if warnings := sidecar.Logged("state file is damaged"); warnings != 1 || len(aside) != 1 {
		t.Fatalf("%d warnings and the files %q, want one of each", warnings, aside)
	}
	if text, err := os.ReadFile(aside[0]); err != nil || string(text) != damaged {
		t.Errorf("%s holds %q: %v", aside[0], text, err)
	}
}

// newStateFile returns a path, and the line of TOML that names it.
func newStateFile(t *testing.T) (file, config string) {
	t.Helper()
	file = filepath.Join(t.TempDir(), "state.json")
	return file, fmt.Sprintf("state.file = %q\n", file)
}

// crashOnceSaved kills the proxy when the file has caught up with its failures.
func crashOnceSaved(t *testing.T, sidecar *rmproxy.Sidecar, file string) {
	t.Helper()
	failed := sidecar.Workload(t).Failed
	await.For(t, "the state to be saved", soon, func() bool {
		var saved struct {
			Workloads []struct{ Breaker struct{ Failed int } }
		}
		text, _ := os.ReadFile(file)
		return json.Unmarshal(text, &saved) == nil && len(saved.Workloads) == 1 && saved.Workloads[0].Breaker.Failed == failed
	})
	sidecar.Crash()
}
