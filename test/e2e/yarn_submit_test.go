package e2e

import (
	"archive/zip"
	"os"
	"path/filepath"
	"regexp"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/rmproxy/rmproxy/test/await"
	"github.com/rmproxy/rmproxy/test/loopback"
	"github.com/rmproxy/rmproxy/test/suite"
	"github.com/rmproxy/rmproxy/test/yarn"
	"github.com/rmproxy/rmproxy/test/yarnjob"
)

// noHistoryServer keeps MapReduce's client from looking for one.
const noHistoryServer = "-Dmapreduce.jobhistory.address="

// The workers cannot start until after the failover, so both jobs need the second ResourceManager.
func TestYARNSubmitFlinkAndSpark(t *testing.T) {
	long(t)
	c := yarnjob.StartCluster(t, yarn.Options{HA: true, Protection: "privacy"})
	user, own := yarnjob.NewUser(t, c), emptyZip(t)
	squares := yarnjob.NewSquares(t, 1000, 1)
	spark := yarnjob.Spark(t, c, user.Submitting(t, "--archives", "file://"+own), squares)
	flink := yarnjob.Flink(t, c, user.Submitting(t, "-Dyarn.ship-archives="+own), squares)
	awaitFirstWorker(t, c, spark)
	wantOwnerObeyed(t, c, user, spark)
	awaitFirstWorker(t, c, flink)

	c.Failover(t)
	squares.EndOutage(t)
	for _, job := range []*yarnjob.Job{spark, flink} {
		ask(t, user, "yarn/"+job.ID+" is ", "reset", job.ID, "--node", c.Hosts[0])
	}
	ask(t, user, "is closed", "resume", spark.ID)
	for name, job := range map[string]*yarnjob.Job{"Spark": spark, "Flink": flink} {
		summary := wantJobToSucceed(t, c, job)
		if !strings.Contains(job.Output(t), squares.Result()) {
			t.Errorf("%s did not print %s", name, squares.Result())
		}
		// The job may end before a heartbeat has shown its last worker to have started.
		if summary.Admitted <= summary.Failed {
			t.Errorf("the proxy has admitted no worker of %s's that did not fail: %+v", name, summary)
		}
		ours, launched := job.Receivers(t, "rmproxy.tgz")
		if users, _ := job.Receivers(t, filepath.Base(own)); ours != 1 || users != launched || launched < 2 {
			t.Errorf("of %s's %d containers, %d got rmproxy's archive and %d the user's; want 1 and all", name, launched, ours, users)
		}
		t.Logf("measured: %d of %s's %d containers got the archive", ours, name, launched)
	}
}

// wantOwnerObeyed leaves the job paused, behind a proxy that has been killed once.
func wantOwnerObeyed(t *testing.T, c *yarn.Cluster, user *yarnjob.User, job *yarnjob.Job) {
	t.Helper()
	await.For(t, "the breaker to open", 2*time.Minute, func() bool { return strings.Contains(job.MasterLog(t), `"to":"open"`) })
	began := time.Now()
	ask(t, user, "exit", "status", job.ID)
	t.Logf("measured: status took %v through the yarn command", time.Since(began).Round(100*time.Millisecond))
	ask(t, user, "is paused", "pause", job.ID, "--node", c.Hosts[0])

	stranger := yarnjob.NewUser(t, c)
	ask(t, stranger, "SCHEDULER_2", "submit", "--print", "--binary", "/bin/sh", "spark-submit") // which makes a key
	if output, err := stranger.Rmproxy(t, "resume", job.ID, "--node", c.Hosts[0]); err == nil || !strings.Contains(output, "refuses the key") {
		t.Errorf("another key: %v: %s", err, output)
	}
	t.Run("second local user", func(t *testing.T) {
		loopback.NeedOtherUsers(t)
		wantOtherUserRefused(t, "http://"+inLog(t, job, `"listener":"admin","address":"([^"]+)"`), "yarn/"+job.ID)
	})

	pid, _ := strconv.Atoi(inLog(t, job, `"serving beside the master","pid":(\d+)`))
	proxy, err := os.FindProcess(pid)
	if err == nil {
		err = proxy.Kill()
	}
	if err != nil {
		t.Fatal(err)
	}
	await.For(t, "the next proxy", time.Minute, func() bool { return strings.Count(job.MasterLog(t), "serving beside the master") == 2 })
	ask(t, user, `"state": "paused"`, "status", "--json", job.ID, "--node", c.Hosts[0])
}

func TestYARNSubmitMapReduceAndTez(t *testing.T) {
	long(t)
	c := yarnjob.StartCluster(t, yarn.Options{HA: true, HDFS: true, Kerberos: true, Protection: "privacy"})
	c.Failover(t) // so that the second address is needed
	user, own := yarnjob.NewUser(t, c), emptyZip(t)
	input, output := t.TempDir(), filepath.Join(t.TempDir(), "counts")
	suite.WriteFile(t, filepath.Join(input, "a"), "ask grant\n")
	// Under Kerberos a shuffle needs Hadoop's native library, which Maven Central lacks.
	setup := user.Submitting(t, noHistoryServer, "-Dmapreduce.job.reduces=0", "-archives", "file://"+own)
	mapReduce := yarnjob.WordCount(t, c, setup, "file://"+input, "file://"+output)
	tez := yarnjob.Tez(t, c, user.Submitting(t), 1, 1)
	if log := mapReduce.Client.Log(); strings.Contains(log, "a Tez job runs unguarded") {
		t.Errorf("the first upload, to a home that is not there yet, has failed:\n%s", log)
	}

	summary := wantJobToSucceed(t, c, mapReduce)
	if words, err := os.ReadFile(filepath.Join(output, "part-m-00000")); string(words) != "ask\t1\ngrant\t1\n" || summary.Admitted <= summary.Failed {
		t.Errorf("the map wrote %q (%v), and the proxy counted %+v", words, err, summary)
	}
	if users, launched := mapReduce.Receivers(t, filepath.Base(own)); users != launched || launched < 2 {
		t.Errorf("%d of %d containers got the user's archive", users, launched)
	}
	wantTezToSucceed(t, c, tez)
}

func wantTezToSucceed(t *testing.T, c *yarn.Cluster, job *yarnjob.Job) {
	t.Helper()
	if summary := wantJobToSucceed(t, c, job); summary.Admitted == 0 || !strings.Contains(job.Client.Log(), "state=SUCCEEDED") {
		t.Errorf("the query did not succeed through the proxy, which counted %+v", summary)
	}
}

func TestYARNTezByHand(t *testing.T) {
	long(t)
	c := yarnjob.Cluster(t)
	wantTezToSucceed(t, c, yarnjob.Tez(t, c, yarnjob.Documented(t, c, "Tez"), 1, 1))
}

func TestYARNVirtualMemoryCheck(t *testing.T) {
	long(t)
	c := yarnjob.StartCluster(t, yarn.Options{Settings: map[string]string{
		"yarn.minicluster.control-resource-monitoring":   "true",
		"yarn.nodemanager.container-monitor.enabled":     "true",
		"yarn.nodemanager.container-monitor.interval-ms": "1000",
		"yarn.nodemanager.resource.memory.enforced":      "false",
		"yarn.scheduler.minimum-allocation-mb":           "1024", // the default
	}})
	// A task's JVM is over the limit of its default size with no proxy anywhere.
	options := []string{
		noHistoryServer, "-Dmapreduce.am.max-attempts=1", "-Dmapreduce.map.memory.mb=2048", "-Dmapreduce.reduce.memory.mb=2048",
		"-Dmapreduce.map.java.opts=-Xmx256m", "-Dmapreduce.reduce.java.opts=-Xmx256m",
	}
	guarded, bloated := yarnjob.Documented(t, c, "MapReduce"), yarnjob.Direct(t)
	guarded.Options = append(guarded.Options, options...)
	job, output := startWordCount(t, c, guarded)
	// This master reserves as much more as the proxy does, and shows that the check bites.
	bloated.Options = append([]string{"-Dyarn.app.mapreduce.am.command-opts=-Xmx2324m"}, options...)
	control, _ := startWordCount(t, c, bloated)

	if report := c.AwaitEnd(t, control.ID, 2*time.Minute); !strings.Contains(report.Diagnostics, "'VIRTUAL' memory limit") {
		t.Errorf("the check has not killed a master that is too large: %+v", report)
	} else {
		t.Logf("measured: killed at %s", regexp.MustCompile(`[\d.]+ GB of [\d.]+ GB virtual`).FindString(report.Diagnostics))
	}
	wantWordCount(t, c, job, output)
}

// ask fails the test unless the user's command succeeds and prints the text.
func ask(t *testing.T, user *yarnjob.User, want string, args ...string) {
	t.Helper()
	if output, err := user.Rmproxy(t, args...); err != nil || !strings.Contains(output, want) {
		t.Errorf("rmproxy %s: want %q, got %v: %s", strings.Join(args, " "), want, err, output)
	}
}

func inLog(t *testing.T, job *yarnjob.Job, pattern string) string {
	t.Helper()
	match := regexp.MustCompile(pattern).FindStringSubmatch(job.MasterLog(t))
	if match == nil {
		t.Fatalf("the master's log has no %s", pattern)
	}
	return match[1]
}

// emptyZip is an archive of the user's own.
func emptyZip(t *testing.T) string {
	t.Helper()
	var text strings.Builder
	archive := zip.NewWriter(&text)
	if _, err := archive.Create("empty"); err != nil || archive.Close() != nil {
		t.Fatal("cannot make an archive")
	}
	path := filepath.Join(t.TempDir(), "own.zip")
	suite.WriteFile(t, path, text.String())
	return path
}
