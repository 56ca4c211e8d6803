package e2e

import (
	"regexp"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/rmproxy/rmproxy/test/rmproxy"
	"github.com/rmproxy/rmproxy/test/yarnjob"
)

// These masters give a healthy container back within seconds and ask for another, as one does
// whose launches fail. The two sides run at once, so that they share whatever else the machine does.

func TestYARNTezWithoutReuse(t *testing.T) {
	long(t)
	const queries, tasks = 2, 8
	c := yarnjob.Cluster(t)
	run := func(setup yarnjob.Setup) *yarnjob.Job {
		setup.Options = append(setup.Options, "-Dtez.am.container.reuse.enabled=false", "-Dtez.am.vertex.max-task-concurrency=1")
		return yarnjob.Tez(t, c, setup, queries, tasks)
	}
	guarded, direct := run(yarnjob.BesideTez(t, c)), run(yarnjob.Direct(t))
	for _, job := range []*yarnjob.Job{guarded, direct} {
		if _, err := job.Client.Wait(5 * time.Minute); err != nil || strings.Count(job.Client.Log(), "state=SUCCEEDED") != queries {
			t.Fatalf("the queries of %s did not succeed: %v", job.ID, err)
		}
	}
	wantNoHarm(t, wantJobToSucceed(t, c, guarded), queries*tasks, guarded.Client.Log(), direct.Client.Log())
}

func TestYARNSparkDynamicAllocation(t *testing.T) {
	long(t)
	const jobs, result = 10, "sum=385 "
	c := yarnjob.Cluster(t)
	guarded, direct := yarnjob.SparkBursts(t, c, yarnjob.Documented(t, c, "Spark"), jobs), yarnjob.SparkBursts(t, c, yarnjob.Direct(t), jobs)
	summary := wantJobToSucceed(t, c, guarded)
	c.AwaitEnd(t, direct.ID, time.Minute)
	if !strings.Contains(guarded.Output(t), result) {
		t.Errorf("the job did not print %s", result)
	}
	wantNoHarm(t, summary, jobs, guarded.Output(t), direct.Output(t))
}

var printedMillis = regexp.MustCompile(`millis=(\d+)`)

func wantNoHarm(t *testing.T, summary rmproxy.Workload, containers int, guardedOutput, directOutput string) {
	t.Helper()
	seconds := func(output string) float64 {
		match := printedMillis.FindStringSubmatch(output)
		if match == nil {
			t.Fatalf("the job did not print its time:\n%s", output)
		}
		millis, _ := strconv.Atoi(match[1])
		return float64(millis) / 1000
	}
	guarded, direct := seconds(guardedOutput), seconds(directOutput)
	t.Logf("measured: %.1f s against %.1f s without the proxy; %+v", guarded, direct, summary)
	if summary.Failed != 0 || summary.Refused != 0 || summary.Admitted < containers {
		t.Errorf("the proxy counted %+v, want %d or more admitted and none refused or failed", summary, containers)
	}
	if guarded > 1.05*direct {
		t.Errorf("%.1f s is more than 5%% longer than %.1f s", guarded, direct)
	}
}
