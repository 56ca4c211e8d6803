package breaker_test

import (
	"testing"
	"time"

	"github.com/rmproxy/rmproxy/breaker"
)

func TestWaivedFailureIsChargedOnlyIfItWastesAStartAfterAll(t *testing.T) {
	inBubble(t, func(c *breaker.Config) { c.Budget = 1 }, func(f *fixture) {
		trials := f.admit(3)
		for _, trial := range trials {
			trial.Waive(true)
			trial.Stuck("no answer")
		}
		f.wantCounts(0, 3, 0)
		trials[0].Running()
		f.wantCounts(1, 2, 0)
		f.want(breaker.Closed)
		for _, waived := range []bool{false, true, false} {
			trials[1].Waive(waived)
			f.wantCounts(1, 2, 1)
		}
		f.want(breaker.Exhausted)
	})
}

func TestCooldownUnderWayFollowsNewSettings(t *testing.T) {
	for _, test := range []struct{ cooldown, left time.Duration }{
		{time.Second, 0}, {5 * time.Minute, 4 * time.Minute}, {10 * time.Minute, 9 * time.Minute}, {time.Hour, 59 * time.Minute},
	} {
		inBubble(t, func(c *breaker.Config) { c.Cooldown, c.MaxCooldown = 10*time.Minute, time.Hour }, func(f *fixture) {
			f.fail(5)
			pass(time.Minute)
			f.config.Cooldown = test.cooldown
			restored, err := breaker.Restore(f.config, breaker.Hooks{}, f.Snapshot())
			if err != nil || f.Reconfigure(f.config) != nil {
				t.Fatal(err)
			}
			for name, b := range map[string]*breaker.Breaker{"a reload": f.Breaker, "a restart": restored} {
				if left := b.Status().RetryIn; (left - test.left).Abs() > 2*time.Second { // the jitter
					t.Errorf("after %s to %v, %v are left, want %v", name, test.cooldown, left, test.left)
				}
			}
			pass(test.left + 2*time.Second)
			f.admitOnly(1)
		})
	}
}

func TestWaivedFailureIsChargedAfterARestartToo(t *testing.T) {
	inBubble(t, nil, func(f *fixture) {
		trial := f.admit(1)[0]
		trial.Waive(true)
		trial.Stuck("no answer")
		restored, err := breaker.Restore(f.config, breaker.Hooks{}, f.Snapshot())
		if err != nil {
			t.Fatal(err)
		}
		restored.RestoreTrial(trial.Snapshot()).Waive(false)
		if got := restored.Status(); got.Failed != 1 || got.Spent != 1 {
			t.Errorf("status is %+v, want one failure that is charged", got)
		}
	})
}
