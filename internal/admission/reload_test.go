package admission_test

import (
	"testing"
	"time"

	"github.com/rmproxy/rmproxy/internal/admission"
)

func TestDeadlineUnderWayFollowsANewStartTimeout(t *testing.T) {
	for _, timeout := range []time.Duration{30 * time.Second, 10 * time.Minute} {
		inBubble(t, "breaker.start_timeout = '1m'", func(f *fixture) {
			f.admit(1, admission.Placed)[0].SetWorker(admission.Worker{ID: "w"})
			pass(10 * time.Second)
			if err := f.core.SetPolicies(policies(t, "breaker.start_timeout = '"+timeout.String()+"'")); err != nil {
				t.Fatal(err)
			}
			pass(timeout - 11*time.Second)
			before := f.Status().Failed
			if pass(time.Second); before != 0 || f.Status().Failed != 1 {
				t.Errorf("%d had failed just before %v, and %d then", before, timeout, f.Status().Failed)
			}
		})
	}
}
