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

//go:embed TezSleep.java
var tezSource string

var tezJar suite.Shared[string]

// Tez runs queries of short tasks in one session. Its Client prints each one's state, and the time that all took.
func Tez(tb testing.TB, c *yarn.Cluster, setup Setup, queries, tasks int) *Job {
	tb.Helper()
	java, jars := jvm.With(tb, component.Hadoop).And(tb, component.HadoopExtras), filepath.Join(component.HadoopExtras.Path(tb), "*")
	jar := tezJar.Get(tb, func() (string, error) { return java.Compile("TezSleep", tezSource) })
	return Job{cluster: c, masterLog: "stderr", output: "stdout"}.submit(tb, setup.wrap(tb, process.Spec{
		Name: "tez-client",
		Dir:  setup.Dir,
		Env:  c.Env(),
		Args: slices.Concat(c.Java(setup.Dir, jars, jar), []string{
			"TezSleep",
			"-Dtez.ignore.lib.uris=true",
			"-Dtez.cluster.additional.classpath.prefix=" + c.ConfDir + ":" + filepath.Join(component.Hadoop.Path(tb), "*") + ":" + jars,
			"-Dtez.staging-dir=" + filepath.Join(setup.Dir, "staging"),
			"-Dtez.am.tez-ui.webservice.enable=false",
			// The defaults are options of Java 8.
			"-Dtez.am.launch.cmd-opts=-XX:+UseSerialGC", "-Dtez.task.launch.cmd-opts=-XX:+UseSerialGC",
		}, setup.Options, []string{strconv.Itoa(queries), strconv.Itoa(tasks)}),
	}))
}

// BesideTez is the setup that puts rmproxy beside a Tez master, on a cluster without HA.
func BesideTez(tb testing.TB, c *yarn.Cluster) Setup {
	tb.Helper()
	dir := pack(tb, c, "")
	return Setup{Dir: dir, Options: []string{
		"-Dtez.aux.uris=file://" + filepath.Join(dir, "rmproxy.tgz#rmproxy.tgz"), // or Tez takes it for its own
		"-Dtez.am.launch.env=JAVA_HOME=./rmproxy.tgz,RMPROXY_JAVA_HOME=" + c.JavaHome,
		"-Dyarn.resourcemanager.scheduler.address=${env.RMPROXY_YARN_SCHEDULER_1}",
	}}
}
