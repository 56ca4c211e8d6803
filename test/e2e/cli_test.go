package e2e

import (
	"context"
	"encoding/json"
	"regexp"
	"strings"
	"testing"
	"time"

	"k8s.io/client-go/tools/clientcmd/api"

	"github.com/rmproxy/rmproxy/test/await"
	"github.com/rmproxy/rmproxy/test/cluster"
	"github.com/rmproxy/rmproxy/test/process"
	"github.com/rmproxy/rmproxy/test/rmproxy"
	"github.com/rmproxy/rmproxy/test/suite"
)

// operate runs a command of the binary, which must exit with this code, and returns its output.
func operate(t *testing.T, code int, args ...string) string {
	t.Helper()
	p := process.StartFor(t, process.Spec{
		Name: "cli", Dir: t.TempDir(), Args: append([]string{rmproxy.Binary(t)}, args...), Env: []string{"GORACE=atexit_sleep_ms=0"},
	})
	if got, err := p.Wait(soon); err != nil || got != code {
		t.Fatalf("rmproxy %q: code %d, error %v; want code %d", args, got, err, code)
	}
	return p.Log()
}

func TestCLI(t *testing.T) {
	r := newRig(t, longOutage)
	failStarts(t, r, "no \x1b[2Jroom")
	job, local, remote := r.ns.Name+"/job", "--admin="+r.proxy.AdminURL, "--admin="+ingress(t, r).URL
	token := suite.TempFile(t, rmproxy.AdminToken+"\n")
	want := func(pattern string, code int, args ...string) {
		t.Helper()
		if out := operate(t, code, args...); !regexp.MustCompile(pattern).MatchString(out) || strings.Contains(out, "\x1b") {
			t.Errorf("rmproxy %q printed %q, want a match of %s and no escape", args, out, pattern)
		}
	}

	want(job+` +open \(cooling down\) +in \d+m\d+s +0 +2 +1 +0 +2 +3 of 5 +template +OutOfcpu \(node node-7\)`, 0, "status", local)
	want(`Detail:\n  no .*room\n`, 0, "status", local, job)
	want(`(?s)Read-only view.*At fault: +its template.*Last failure: +-\n`, 0, "status", remote, job)
	want(`403: .*admin token`, 1, "reset", remote, job)
	want(`404: no workload is named "other/job"`, 1, "reset", local, "other/job")

	want(`is paused`, 0, "pause", remote, "--token-file", token, job)
	want(`is paused; next try: after resume`, 0, "reset", local, job)
	wantRefusal(t, r.create(t.Context(), boundPod("paused")), "paused")
	createParked(t, r.podClient)
	want(`Workers: +1 parked`, 0, "status", local, job)
	want(`is closed`, 0, "resume", local, job)
	r.mustCreate(t, "resumed")
	await.For(t, "the parked pod's release", soon, func() bool { return r.proxy.Workload(t).Admitted == 4 })

	var list struct{ Workloads []rmproxy.Workload }
	out := operate(t, 0, "status", "--json", local)
	if err := json.Unmarshal([]byte(out), &list); err != nil || len(list.Workloads) != 1 || list.Workloads[0] != r.proxy.Workload(t) {
		t.Errorf("status --json printed %s (%v), want %+v", out, err, r.proxy.Workload(t))
	}
}

func TestSummaryCountsParkedPodsAndHangUps(t *testing.T) {
	ns := cluster.NewNamespace(t)
	run := newExecUser(t, ns, &api.AuthInfo{Token: ns.Token}).start(t, "true")
	client := run.client(t, run.secret)
	client.mustCreate(t, "first")
	run.Operate(t, ns.Name+"/job", "pause")
	createParked(t, client)
	impatient, hangUp := context.WithTimeout(t.Context(), time.Second)
	defer hangUp()
	client.create(impatient, boundPod("impatient"))
	await.For(t, "the hang-up", soon, func() bool {
		return strings.Contains(operate(t, 0, "status", "--admin", run.AdminURL, ns.Name+"/job"), "0 refused, 1 hung up")
	})
	run.Stop(t)
	if !regexp.MustCompile(`"msg":"summary".*"refused":0,.*"abandoned":1,"parked":1,`).MatchString(run.Log()) {
		t.Errorf("the summary lacks them:\n%s", run.Log())
	}
}
