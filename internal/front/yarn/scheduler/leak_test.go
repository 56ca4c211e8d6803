package scheduler

import (
	"fmt"
	"log/slog"
	"strings"
	"testing"

	"github.com/rmproxy/rmproxy/test/leak"
)

func TestNoSecretLeavesTheProxy(t *testing.T) {
	for seed := range 40 {
		p := leak.NewPlanter(seed)
		exit := leak.Pick[int64](p, exitUnset, exitLaunchError, exitPhysicalMemory, 1)
		var coreLog strings.Builder
		inBubble(t, func(f *fixture) {
			f.policy.Breaker.Budget, f.settings.FailOnBudget, f.coreLog = 6, true, slog.New(slog.NewTextHandler(&coreLog, nil))
		}, func(f *fixture) {
			outlets := leak.Watch(t, f.core, &f.spans)
			f.cluster.nodeSays = p.Text(leak.Pick(p, leak.Diagnostics...), leak.Diagnostics)
			f.cluster.fault = func(string) (int64, bool) { return exit, true }
			f.master.want(8, small)
			f.run(30)
			section, _ := f.front.Snapshot()
			shown := outlets.Check(map[string]string{
				"the log": f.log.String() + coreLog.String(), "the front's state": string(section),
				"the application's diagnostics": f.cluster.diagnostics, "the master's dismissal": fmt.Sprint(f.master.exceptions),
			})
			f.check(shown && strings.Contains(f.cluster.diagnostics, "last failure: exit status") && strings.Contains(coreLog.String(), "state changed"))
		})
	}
}
