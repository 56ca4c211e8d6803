package hrpc

import (
	"testing"
	"testing/synctest"
)

func TestFarewellIsLeftOnlyAfterACallThatSucceeded(t *testing.T) {
	withRig(t, pass, func(r *rig) {
		r.options.Farewell = func([]byte) (Reply, bool) { return Reply{Exception: "Bye"}, true }
		unused, _ := r.loginPlain()
		failed, server := r.loginPlain()
		failed.tell(server, callFrame(7, "echo", "question"))
		server.tell(failed, failureFrame(7, statusError, "Oops"))
		served, server := r.loginPlain()
		roundTrip(served, server)
		synctest.Wait()

		go r.Close()
		p, err := readPacket(served, anyFrame(), parseResponse)
		if err != nil || p.status != statusFatal || p.header.Text(responseException) != "Bye" {
			t.Errorf("got %+v, %v, want a fatal response", p, err)
		}
		for _, client := range []*peer{served, failed, unused} {
			client.wantClosed()
		}
	})
}
