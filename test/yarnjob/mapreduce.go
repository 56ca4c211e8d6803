package yarnjob

import (
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/rmproxy/rmproxy/test/process"
	"github.com/rmproxy/rmproxy/test/yarn"
)

// WordCount runs Hadoop's own example, from one directory into another.
func WordCount(tb testing.TB, c *yarn.Cluster, setup Setup, input, output string) *Job {
	tb.Helper()
	return Job{cluster: c, masterLog: "stderr", output: "stdout"}.submit(tb, setup.wrap(tb, process.Spec{
		Name: "mapreduce-client",
		Dir:  setup.Dir,
		Env:  c.Env(),
		Args: slices.Concat(c.Java(setup.Dir), []string{"org.apache.hadoop.examples.WordCount"}, setup.Options, []string{input, output}),
	}))
}

// noHistory keeps a client from looking for a history server, of which there is none.
const noHistory = "-Dmapreduce.jobhistory.address="

// Sleep runs Hadoop's SleepJob with one map at a time, so that its master asks throughout. It has
// no reduce, since under Kerberos the shuffle needs Hadoop's native library.
func Sleep(tb testing.TB, c *yarn.Cluster, setup Setup, maps int, each time.Duration) *Job {
	tb.Helper()
	return Job{cluster: c, masterLog: "syslog", output: "stdout"}.submit(tb, setup.wrap(tb, process.Spec{
		Name: "mapreduce-client",
		Dir:  setup.Dir,
		Env:  c.Env(),
		Args: slices.Concat(c.Java(setup.Dir),
			[]string{"org.apache.hadoop.mapreduce.SleepJob", noHistory, "-Dmapreduce.job.running.map.limit=1", "-Dmapreduce.map.speculative=false"},
			setup.Options, []string{"-m", strconv.Itoa(maps), "-r", "0", "-mt", strconv.FormatInt(each.Milliseconds(), 10)}),
	}))
}

// Status returns what a new `mapred job -status` prints, and fails the test if that fails.
func (j *Job) Status(tb testing.TB) string {
	tb.Helper()
	dir := tb.TempDir()
	output, err := process.Run(process.Spec{Name: "mapred-job", Dir: dir, Env: j.cluster.Env(), Args: append(j.cluster.Java(dir),
		"org.apache.hadoop.mapred.JobClient", noHistory, "-status", strings.Replace(j.ID, "application", "job", 1))}, time.Minute)
	if err != nil {
		tb.Fatal(err)
	}
	return output
}
