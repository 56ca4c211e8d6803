package e2e

import (
	"strings"
	"testing"
	"time"

	"github.com/rmproxy/rmproxy/test/await"
	"github.com/rmproxy/rmproxy/test/yarn"
	"github.com/rmproxy/rmproxy/test/yarnjob"
)

// Flink's and Spark's workers cannot start until the end, so their proxies hold demand through
// a stop, a kill and a failover. MapReduce asks throughout.
func TestYARNKerberos(t *testing.T) {
	long(t)
	c := yarnjob.StartCluster(t, yarn.Options{HA: true, HDFS: true, Kerberos: true, Protection: "privacy"})
	squares := yarnjob.NewSquares(t, 1000, 2)
	proxies := []*yarnjob.Apart{
		yarnjob.NewApart(t, c, "-Dcontainerized.master.env.", "-Dflink."),
		yarnjob.NewApart(t, c, "--conf spark.yarn.appMasterEnv.", "--conf spark.hadoop."),
		yarnjob.NewApart(t, c, "-Dyarn.app.mapreduce.am.env.", "-D"),
	}
	proxies[1].Setup.Options = append(proxies[1].Setup.Options, "--conf", "spark.executor.maxNumFailures=1000")
	flink := yarnjob.Flink(t, c, proxies[0].Setup, squares)
	proxies[0].Start(t)
	spark := yarnjob.Spark(t, c, proxies[1].Setup, squares)
	proxies[1].Start(t)
	mapReduce := yarnjob.Sleep(t, c, proxies[2].Setup, 8, 5*time.Second)
	proxies[2].Start(t)
	jobs := []*yarnjob.Job{flink, spark, mapReduce}
	for _, job := range jobs {
		awaitFirstWorker(t, c, job)
	}
	wantPolled := func(after string) {
		t.Helper()
		if status := mapReduce.Status(t); !strings.Contains(status, "Job state: RUNNING") || strings.Contains(status, "Exception") {
			t.Fatalf("after %s, a new client says:\n%s", after, status)
		}
	}
	restart := func(stop func(*yarnjob.Apart)) {
		t.Helper()
		for _, proxy := range proxies {
			stop(proxy)
			proxy.Start(t)
		}
		for _, proxy := range proxies {
			await.For(t, "the master to be back", time.Minute, func() bool { return len(proxy.Workloads(t)) == 1 })
		}
		time.Sleep(2 * time.Second) // It registers again.
	}

	restart(func(proxy *yarnjob.Apart) { proxy.Stop(t) })
	wantPolled("a restart")
	restart(func(proxy *yarnjob.Apart) { proxy.Crash() })
	wantPolled("a kill")
	c.Failover(t)
	await.For(t, "MapReduce to register again", time.Minute, func() bool { return c.Report(t, mapReduce.ID).State == "RUNNING" })
	wantPolled("a failover")
	squares.EndOutage(t)

	for i, job := range jobs {
		if report := c.AwaitEnd(t, job.ID, 4*time.Minute); report.FinalStatus != "SUCCEEDED" || len(c.Attempts(t, job.ID)) != 1 {
			t.Errorf("the job ended as %+v, after %d attempts", report, len(c.Attempts(t, job.ID)))
		}
		if job != mapReduce && !strings.Contains(job.Output(t), squares.Result()) {
			t.Errorf("%s did not print %s", job.ID, squares.Result())
		}
		if status := proxies[i].Workload(t); status.Started == 0 || proxies[i].Logged("application is unguarded")+proxies[i].Logged("cannot ask") > 0 {
			t.Errorf("the proxy counted %+v, and logged:\n%s", status, proxies[i].Tail())
		}
	}
	if log := mapReduce.MasterLog(t); strings.Count(log, "queue: root.default") != 4 {
		t.Errorf("MapReduce was told its queue %d times in 4 registrations", strings.Count(log, "queue: root.default"))
	}
	if code, err := mapReduce.Client.Wait(time.Minute); code != 0 || err != nil {
		t.Errorf("the client that submitted MapReduce ended with code %d: %v", code, err)
	}
}
