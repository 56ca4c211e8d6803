package e2e

import (
	"net/http"
	"net/http/httptest"
	"sync/atomic"
	"testing"
	"time"

	"github.com/rmproxy/rmproxy/test/await"
	"github.com/rmproxy/rmproxy/test/rmproxy"
	"github.com/rmproxy/rmproxy/test/yarn"
	"github.com/rmproxy/rmproxy/test/yarn/master"
)

// The server of a file hangs for longer than stable_after, and then fails.
func TestYARNFetchThatFailsLate(t *testing.T) {
	long(t)
	t.Parallel()
	const hang = 45 * time.Second
	var mended atomic.Bool
	giveUp := make(chan struct{})
	files := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		select {
		case <-giveUp:
		case <-t.Context().Done():
		}
		if !mended.Load() {
			w.WriteHeader(http.StatusServiceUnavailable)
		}
	}))
	t.Cleanup(files.Close)
	c := yarn.Default(t)
	proxy := rmproxy.Start(t, schedulerConfig(c, anyPort, ""))
	m := startBehind(t, c, proxy, wanting(outageWorkers, master.Fetch(files.URL+"/payload")))
	await.For(t, "the containers", containerTime, func() bool { return len(m.Events(t, master.Granted)) == outageWorkers })

	time.Sleep(hang)
	if status := proxy.Workload(t); status.Starting != outageWorkers || status.Started+status.Failed != 0 {
		t.Errorf("while the files hang the proxy counts %+v, want all %d starting", status, outageWorkers)
	}
	close(giveUp)
	m.awaitState(t, "open", "response code: 503")
	mended.Store(true)
	await.For(t, "a probe to run", containerTime, func() bool { return m.Running(t) > 0 })
	took := await.For(t, "the other containers", containerTime, func() bool {
		return len(m.Events(t, master.Granted))-len(m.Events(t, master.Completed)) == outageWorkers
	})
	t.Logf("measured: the other workers were granted %.1f s after the probe ran", took.Seconds())
	if took > 20*time.Second {
		t.Errorf("they took %v, as if the probe had to outlast the failures", took)
	}
	m.AwaitRunning(t, outageWorkers, containerTime)
	m.wantNotLogged(t, "cannot ask")
}
