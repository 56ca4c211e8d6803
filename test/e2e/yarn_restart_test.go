package e2e

import (
	"testing"
	"time"

	"github.com/rmproxy/rmproxy/test/await"
	"github.com/rmproxy/rmproxy/test/loopback"
	"github.com/rmproxy/rmproxy/test/rmproxy"
	"github.com/rmproxy/rmproxy/test/yarn"
	"github.com/rmproxy/rmproxy/test/yarn/master"
)

// slowToRetry has Hadoop's own 30 s between tries, which the other clusters shorten. It has the other
// handler of scheduling requests too.
var slowToRetry = yarn.Shared{Options: yarn.Options{Settings: map[string]string{
	"yarn.resourcemanager.connect.retry-interval.ms":     "30000",
	"yarn.resourcemanager.placement-constraints.handler": "placement-processor",
}}}

func TestYARNRestartDoesNotCutTheMasterOff(t *testing.T) {
	long(t)
	t.Parallel()
	for name, settings := range map[string]string{"enforcing": "", "observing": "mode = 'observe'\n"} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			c := slowToRetry.Get(t)
			config := settings + schedulerConfig(c, loopback.Address(), "")
			proxy := rmproxy.Start(t, config)
			m := startBehind(t, c, proxy, wanting(2))
			m.AwaitRunning(t, 2, containerTime)

			proxy.Stop(t)
			stopped := time.Now()
			rmproxy.Start(t, config)
			m.Do(t, master.Want(5))
			await.For(t, "more containers", containerTime, func() bool { return len(m.Events(t, master.Granted)) == 5 })
			took := time.Since(stopped)
			t.Logf("measured: 3 more containers were granted %.1f s after the stop", took.Seconds())
			if took > 20*time.Second {
				t.Errorf("that took %v, as if the master had slept", took)
			}
			m.AwaitRunning(t, 5, containerTime)
			wantAllocations(t, m.Master, 5)
			m.Finish(t)
		})
	}
}

func TestYARNBanEndsAfterAKillWithoutState(t *testing.T) {
	long(t)
	t.Parallel()
	c := yarn.Default(t)
	bad, own := c.Hosts[1], c.Hosts[3]
	options := wanting(waveWorkers, master.Blacklist(own))
	options.Fault = master.CrashOn(bad)
	config := schedulerConfig(c, loopback.Address(), "blacklist_for = '20s'")
	proxy := rmproxy.Start(t, config)
	m := startBehind(t, c, proxy, options)
	awaitBlacklist(t, m.Master, bad, own)
	m.Repair(t, options.Fault)

	proxy.Crash()
	rmproxy.Start(t, config)
	awaitBlacklist(t, m.Master, own)
	m.Finish(t)
}
