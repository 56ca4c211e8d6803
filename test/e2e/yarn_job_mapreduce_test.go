package e2e

import (
	"os"
	"path/filepath"
	"testing"

	"github.com/rmproxy/rmproxy/test/suite"
	"github.com/rmproxy/rmproxy/test/yarn"
	"github.com/rmproxy/rmproxy/test/yarnjob"
)

// wordCountTasks is a map for each of two files, and one reduce.
const wordCountTasks = 3

func TestYARNMapReduce(t *testing.T) {
	long(t)
	c := yarnjob.Cluster(t)
	job, output := startWordCount(t, c, yarnjob.Documented(t, c, "MapReduce"))
	wantWordCount(t, c, job, output)
}

// Two masters share the node, and each proxy needs its container's token file.
func TestYARNMapReduceTwiceThroughAFailoverUnderPrivacy(t *testing.T) {
	long(t)
	c := yarnjob.StartCluster(t, yarn.Options{HA: true, Protection: "privacy"})
	setup := yarnjob.Documented(t, c, "High availability")
	first, firstOutput := startWordCount(t, c, setup)
	second, secondOutput := startWordCount(t, c, setup)
	awaitFirstWorker(t, c, first)
	c.Failover(t)
	wantWordCount(t, c, first, firstOutput)
	wantWordCount(t, c, second, secondOutput)
}

func startWordCount(t *testing.T, c *yarn.Cluster, setup yarnjob.Setup) (job *yarnjob.Job, output string) {
	t.Helper()
	input, output := t.TempDir(), filepath.Join(t.TempDir(), "counts")
	for name, text := range map[string]string{"a": "ask grant ask\n", "b": "grant release ask\n"} {
		suite.WriteFile(t, filepath.Join(input, name), text)
	}
	return yarnjob.WordCount(t, c, setup, input, output), output
}

func wantWordCount(t *testing.T, c *yarn.Cluster, job *yarnjob.Job, output string) {
	t.Helper()
	summary := wantJobToSucceed(t, c, job)
	const want = "ask\t3\ngrant\t2\nrelease\t1\n"
	if got, err := os.ReadFile(filepath.Join(output, "part-r-00000")); string(got) != want {
		t.Errorf("the counts are %q (%v), want %q", got, err, want)
	}
	if summary.Admitted < wordCountTasks || summary.Refused != 0 || summary.Failed != 0 || summary.State != "closed" {
		t.Errorf("the proxy counted %+v, want %d or more admitted and none refused or failed", summary, wordCountTasks)
	}
	t.Logf("measured: %d containers for %d tasks; %+v", len(job.Workers(t)), wordCountTasks, summary)
}
