package e2e

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/rmproxy/rmproxy/test/airflow"
	"github.com/rmproxy/rmproxy/test/cluster"
	"github.com/rmproxy/rmproxy/test/compare"
	"github.com/rmproxy/rmproxy/test/jvm"
	"github.com/rmproxy/rmproxy/test/kubelet"
)

const airflowOutage = time.Minute

// A dagRun is triggered some time into its case.
type dagRun struct {
	dag string
	at  time.Duration
}

type airflowCase struct {
	runs   []dagRun
	outage kubelet.Fault // of the first DAG, for airflowOutage
}

// In an outage the first run opens the breaker, and the others are asked for after that.
var (
	airflowHealthy      = airflowCase{runs: []dagRun{{"healthy", 0}}}
	airflowRegistryDown = airflowCase{[]dagRun{{"registry_down", 0}, {"registry_down", 20 * time.Second}, {"registry_down", 40 * time.Second}}, kubelet.ImagePull}
	airflowImageLate    = airflowCase{[]dagRun{{"image_late", 0}, {"image_late", 20 * time.Second}, {"image_late", 40 * time.Second}}, kubelet.MissingImage}
	airflowOneBroken    = airflowCase{runs: []dagRun{{"one_broken", 0}}}
	airflowNeverMended  = airflowCase{runs: []dagRun{{"all_broken", 0}, {"healthy", 45 * time.Second}}}
	// These two would take all 32 of the scheduler's slots. With no proxy they have failed by the time of the third.
	airflowCrowded = airflowCase{runs: []dagRun{{"all_broken", 0}, {"also_broken", 0}, {"healthy", 95 * time.Second}}}
)

// The cases go one by one, as a scheduler makes one pod at a time.
func TestAirflowExecutor(t *testing.T) {
	sides := startAirflows(t, airflow.StartExecutor)
	t.Run("healthy", func(t *testing.T) {
		long(t)
		sides.compare(t, airflowHealthy, 0)
	})
	t.Run("one broken task", func(t *testing.T) { wantBrokenToEnd(t, sides.compare(t, airflowOneBroken, 1), 3*time.Second) })
	for name, outage := range map[string]airflowCase{"registry down": airflowRegistryDown, "image late": airflowImageLate} {
		t.Run(name, func(t *testing.T) {
			long(t)
			for side, tasks := range sides.compare(t, outage, 18) {
				for _, task := range tasks {
					if side != compare.Direct && task.Failed && !strings.HasPrefix(task.Name, "0/") {
						t.Errorf("%s: %s was asked for after the breaker had opened, and failed", side, task.Name)
					}
				}
			}
		})
	}
	t.Run("never mended", func(t *testing.T) {
		long(t)
		wantBrokenToEnd(t, sides.compare(t, airflowCrowded, 32), 140*time.Second)
	})
}

// These go one by one too: each task polls its pod, and all at once would starve the API server.
func TestAirflowOperator(t *testing.T) {
	sides := startAirflows(t, airflow.StartOperator)
	for name, test := range map[string]struct {
		airflowCase
		failed int
		later  time.Duration
		short  bool
	}{
		"healthy":         {airflowCase: airflowHealthy},
		"one broken task": {airflowCase: airflowOneBroken, failed: 1, later: 3 * time.Second, short: true},
		"registry down":   {airflowCase: airflowRegistryDown}, // the operator waits that out by itself
		"image late":      {airflowCase: airflowImageLate, failed: 18},
		"never mended":    {airflowCase: airflowNeverMended, failed: 16, later: 110 * time.Second},
	} {
		t.Run(name, func(t *testing.T) {
			if !test.short {
				long(t)
			}
			wantBrokenToEnd(t, sides.compare(t, test.airflowCase, test.failed), test.later)
		})
	}
}

// wantBrokenToEnd bounds how much later than direct the slowest of the broken tasks ends.
func wantBrokenToEnd(t *testing.T, tasks map[compare.Side][]compare.Task, later time.Duration) {
	t.Helper()
	slowest := map[compare.Side]time.Duration{}
	for _, side := range compare.Sides {
		for _, task := range tasks[side] {
			if task.Cause != "" {
				slowest[side] = max(slowest[side], task.Took)
			}
		}
		if took := slowest[side]; took > slowest[compare.Direct]+later {
			t.Errorf("%s: a broken task ended after %v, and after %v direct", side, took, slowest[compare.Direct])
		} else if took > 0 {
			t.Logf("measured: %s/%s: broken tasks ended within %.1f s", t.Name(), side, took.Seconds())
		}
	}
}

type airflowSide struct {
	run airflow.Runner

	mu      sync.Mutex
	outages map[string]kubelet.Fault // by DAG
}

type airflowSides map[compare.Side]*airflowSide

func startAirflows(t *testing.T, start func(testing.TB, *cluster.Namespace, compare.Side) (airflow.Runner, kubelet.Work)) airflowSides {
	t.Helper()
	sides := airflowSides{}
	for _, side := range compare.Sides {
		ns, a := cluster.NewNamespace(t), &airflowSide{outages: map[string]kubelet.Fault{}}
		pool := kubelet.Pool{Nodes: 2, StartTime: compare.StartTime}
		jvm.InTurn(func() { a.run, pool.Work = start(t, ns, side) }) // it boots as heavily
		kubelet.StartPool(t, ns, pool, kubelet.None).SetFaultByPod(a.faultOf)
		sides[side] = a
	}
	return sides
}

func (a *airflowSide) faultOf(pod *corev1.Pod) kubelet.Fault {
	a.mu.Lock()
	defer a.mu.Unlock()
	if pod.Spec.Containers[0].Image == airflow.BrokenImage {
		return kubelet.MissingImage
	}
	if fault := a.outages[pod.Labels["dag_id"]]; fault != "" {
		return fault
	}
	return kubelet.None
}

func (a *airflowSide) setOutage(dag string, fault kubelet.Fault) {
	a.mu.Lock()
	defer a.mu.Unlock()
	a.outages[dag] = fault
}

// compare also checks that the fault bites: so many tasks fail direct.
func (sides airflowSides) compare(t *testing.T, c airflowCase, failedDirect int) map[compare.Side][]compare.Task {
	t.Helper()
	prefix := strings.ReplaceAll(t.Name(), "/", "-")
	tasks := compare.Run(t, func(t *testing.T, side compare.Side) []compare.Task {
		t.Helper()
		return sides[side].play(t, prefix, c)
	})
	if failed := compare.Failed(tasks[compare.Direct]); failed != failedDirect {
		t.Errorf("%d tasks failed direct, want %d", failed, failedDirect)
	}
	return tasks
}

// play names each task for the number of its run, as "0/good3".
func (a *airflowSide) play(t *testing.T, runPrefix string, c airflowCase) []compare.Task {
	t.Helper()
	ctx, cancel := context.WithTimeout(t.Context(), 6*time.Minute)
	defer cancel()
	if began := time.Now(); c.outage != "" {
		a.setOutage(c.runs[0].dag, c.outage)
		time.AfterFunc(airflowOutage, func() { a.setOutage(c.runs[0].dag, "") })
		defer func() {
			t.Logf("measured: %s: all tasks had ended after %.0f s", t.Name(), time.Since(began).Seconds())
		}()
	}
	byRun := make([][]compare.Task, len(c.runs))
	var running sync.WaitGroup
	for i, run := range c.runs {
		running.Go(func() {
			time.Sleep(run.at)
			ended, err := a.run(ctx, run.dag, fmt.Sprint(runPrefix, i))
			if err != nil {
				t.Error(err)
			}
			for _, task := range ended {
				seen := compare.Task{Name: fmt.Sprint(i, "/", task.Name), Failed: task.Failed, Took: task.Took, Said: task.Log}
				if strings.HasPrefix(task.Name, "broken") {
					seen.Cause = "ImagePull"
				} else {
					seen.Healthy = c.outage == ""
				}
				byRun[i] = append(byRun[i], seen)
			}
		})
	}
	running.Wait()
	return slices.Concat(byRun...)
}
