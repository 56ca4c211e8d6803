package e2e

import (
	"crypto/tls"
	"fmt"
	"net/http"
	"path/filepath"
	"testing"

	"github.com/rmproxy/rmproxy/test/loopback"
	"github.com/rmproxy/rmproxy/test/process"
	"github.com/rmproxy/rmproxy/test/rmproxy"
	"github.com/rmproxy/rmproxy/test/suite"
)

// A 504 leaves a create unanswered. These fill the caches of such creates, of failures' details and of histories.
func TestLimitsOfUnansweredCreates(t *testing.T) {
	long(t)
	const count, workloads = 12_000, 1200
	r := newScriptedRig(t)
	startAsSidecar(t, r.proxy, unpaced+"breaker.failures = 10_000")
	r.startBystander(t, true)
	answers := newCensus("504 ")
	atOnce(count, 16, func(n int) {
		body := padded(podJSON(fmt.Sprint("w", n%workloads), fmt.Sprint("p", n), ""), 30*kib)
		answers.add(t, r.send(t.Context(), r.http1, scriptedPods+"?code=504&size=8192", body))
	})
	if got := len(r.proxy.Workloads(t)); got != workloads+1 {
		t.Errorf("%d workloads, want %d and the bystander", got, workloads)
	}
}

// On loopback only exec checks its callers.
func TestLimitsOfAcceptedCallers(t *testing.T) {
	long(t)
	const limit, count = 10_000, 10_500
	r, dir := newScriptedRig(t), t.TempDir()
	config := filepath.Join(dir, "config.toml")
	suite.WriteFile(t, config, unpaced+rmproxy.KubernetesTable(t, r.address, r.upstream, "own"))
	proxy := &rmproxy.Proxy{Process: process.StartFor(t, process.Spec{
		Name: "exec", Dir: dir, Env: []string{heapIn(memoryCap), "SSL_CERT_FILE=" + loopback.Cert(t).CertFile},
		Args: []string{rmproxy.PlainBinary(t), "exec", "--config", config, "--", "sh", "-c", "trap 'kill $!; exit 0' TERM; sleep 600 & wait"},
	})}
	t.Cleanup(func() { proxy.Stop(t) })
	r.address = proxy.Address(t, "kubernetes")
	wantWithin(t, proxy, memoryCap)
	r.http1 = newPoliteClient(&tls.Config{InsecureSkipVerify: true}) // exec makes its own certificate

	create := func(caller int) {
		header := http.Header{"Authorization": {fmt.Sprint("Bearer caller-", caller)}}
		if got := r.sendWith(t.Context(), r.http1, scriptedPods+"?code=409", podJSON("job", "", ""), header); got.code != http.StatusConflict {
			t.Errorf("answer = %v, want the server's 409", got)
		}
	}
	atOnce(count, 8, create)
	for i, caller := range []int{count - 1, count - limit - 100} {
		if create(caller); r.api.reviews.Load() != int64(count+i) {
			t.Errorf("%d reviews after caller %d came again, want %d", r.api.reviews.Load(), caller, count+i)
		}
	}
}
