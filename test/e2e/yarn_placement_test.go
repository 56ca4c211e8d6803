package e2e

import (
	"testing"

	"github.com/rmproxy/rmproxy/test/await"
	"github.com/rmproxy/rmproxy/test/yarn"
	"github.com/rmproxy/rmproxy/test/yarn/master"
)

// The master wants one worker on each node, and asks only for those that it has just lost.
func TestYARNSchedulingRequests(t *testing.T) {
	long(t)
	t.Parallel()
	const mayWaste = 9 // Two rounds open the breaker, and then there is a probe.
	options := master.Options{Commands: []master.Command{master.ReplaceSpread, master.Spread(4)}, Fault: master.Crash}
	for handler, cluster := range map[string]func(testing.TB) *yarn.Cluster{"scheduler": yarn.Default, "placement-processor": slowToRetry.Get} {
		t.Run(handler, func(t *testing.T) {
			t.Parallel()
			c := cluster(t)
			direct := master.Start(t, c, options)
			await.For(t, "a flood of containers", containerTime, func() bool { return len(direct.Events(t, master.Granted)) > 2*mayWaste })
			c.Kill(t, direct.ID)

			m := startGuarded(t, c, "", options)
			m.awaitState(t, "recovering", "")
			await.For(t, "a probe to fail", containerTime, func() bool { return len(m.logged("state changed")) > 2 })
			wasted := len(m.Allocations(t))
			t.Logf("measured: %d containers for 4 workers, up to the first probe", wasted)
			if wasted > mayWaste {
				t.Errorf("want at most %d", mayWaste)
			}
			m.awaitState(t, "open", "exit status 1")
			m.Repair(t, master.Crash)
			m.AwaitRunning(t, len(c.Hosts), containerTime)
			wantAllocations(t, m.Master, len(m.Events(t, master.Completed))+len(c.Hosts))
			m.Finish(t)
		})
	}
}
