package yarnjob

import (
	_ "embed"
	"path/filepath"
	"slices"
	"strconv"
	"testing"

	"github.com/rmproxy/rmproxy/test/component"
	"github.com/rmproxy/rmproxy/test/jvm"
	"github.com/rmproxy/rmproxy/test/process"
	"github.com/rmproxy/rmproxy/test/suite"
	"github.com/rmproxy/rmproxy/test/yarn"
)

//go:embed SparkSquares.java
var sparkSource string

//go:embed SparkBursts.java
var burstsSource string

var sparkJar, burstsJar suite.Shared[string]

// Spark does the work of `spark-submit --master yarn --deploy-mode cluster`.
func Spark(tb testing.TB, c *yarn.Cluster, setup Setup, job Squares) *Job {
	tb.Helper()
	java := jvm.With(tb, component.Spark)
	jar := sparkJar.Get(tb, func() (string, error) { return java.Compile("SparkSquares", sparkSource) })
	return submitSpark(tb, c, setup, "SparkSquares", []string{
		"--conf", "spark.executor.instances=" + strconv.Itoa(job.Workers),
		"--conf", "spark.executor.extraJavaOptions=" + job.workerOption(),
	}, jar, strconv.Itoa(job.N))
}

// SparkBursts runs short jobs under dynamic allocation, each as soon as the one before has lost
// its executor to an idle timeout of 1 s.
func SparkBursts(tb testing.TB, c *yarn.Cluster, setup Setup, jobs int) *Job {
	tb.Helper()
	java := jvm.With(tb, component.Spark)
	jar := burstsJar.Get(tb, func() (string, error) { return java.Compile("SparkBursts", burstsSource) })
	return submitSpark(tb, c, setup, "SparkBursts", []string{
		"--conf", "spark.dynamicAllocation.enabled=true",
		"--conf", "spark.dynamicAllocation.shuffleTracking.enabled=true",
		"--conf", "spark.dynamicAllocation.executorIdleTimeout=1s",
	}, jar, strconv.Itoa(jobs))
}

func submitSpark(tb testing.TB, c *yarn.Cluster, setup Setup, class string, options []string, program ...string) *Job {
	tb.Helper()
	jars := filepath.Join(component.Spark.Path(tb), "*")

	// Addresses, paths and the worker count only: how Spark retries is left alone.
	args := []string{"org.apache.spark.deploy.SparkSubmit", "--master", "yarn", "--deploy-mode", "cluster", "--class", class}
	for _, setting := range []string{
		"spark.yarn.jars=local:" + jars,
		"spark.yarn.populateHadoopClasspath=false",
		"spark.yarn.submit.waitAppCompletion=false",
		"spark.yarn.appMasterEnv.SPARK_LOCAL_IP=" + host,
		"spark.ui.enabled=false",
	} {
		args = append(args, "--conf", setting)
	}
	if principal, keytab, ok := c.Login(); ok {
		args = append(args, "--principal", principal, "--keytab", keytab, "--conf", "spark.security.credentials.hive.enabled=false")
	}
	return Job{cluster: c, masterLog: "stderr", output: "stdout"}.submit(tb, setup.wrap(tb, process.Spec{
		Name: "spark-submit",
		Dir:  setup.Dir,
		Env:  append(c.Env(), "SPARK_LOCAL_IP="+host),
		Args: slices.Concat(clientJVM(c, setup.Dir, jars), jvm.Opens("java.net"), args, options, setup.Options, program),
	}))
}
