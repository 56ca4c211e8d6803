package yarnjob

import (
	_ "embed"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"testing"

	"github.com/rmproxy/rmproxy/test/component"
	"github.com/rmproxy/rmproxy/test/jvm"
	"github.com/rmproxy/rmproxy/test/process"
	"github.com/rmproxy/rmproxy/test/suite"
	"github.com/rmproxy/rmproxy/test/yarn"
)

//go:embed FlinkSquares.java
var flinkSource string

var flinkJar suite.Shared[string]

// Addresses, sizes and the worker count only: how Flink retries is left alone.
const flinkConfig = `parallelism.default: %[1]d
taskmanager.numberOfTaskSlots: 1
jobmanager.memory.process.size: 1024m
taskmanager.memory.process.size: 1024m
jobmanager.bind-host: %[2]s
taskmanager.bind-host: %[2]s
taskmanager.host: %[2]s
rest.bind-address: %[2]s
rest.bind-port: 0
env.java.opts.all: -XX:+UseSerialGC -Djava.io.tmpdir=tmp %[3]s
env.java.opts.taskmanager: %[4]s
env.java.opts.jobmanager: -Djdk.net.hosts.file=%[5]s
`

const flinkLogging = `rootLogger.level = INFO
rootLogger.appenderRef.console.ref = console
appender.console.name = console
appender.console.type = CONSOLE
appender.console.target = SYSTEM_ERR
appender.console.layout.type = PatternLayout
appender.console.layout.pattern = %d{HH:mm:ss.SSS} %p %c{1} %m%n
`

// Flink does the work of the `flink` script, in application mode.
func Flink(tb testing.TB, c *yarn.Cluster, setup Setup, job Squares) *Job {
	tb.Helper()
	java := jvm.With(tb, component.Flink)
	jar := flinkJar.Get(tb, func() (string, error) { return java.Compile("FlinkSquares", flinkSource) })

	// Flink ships all of lib, which is how its containers get a Hadoop client.
	conf, lib := tb.TempDir(), filepath.Join(tb.TempDir(), "lib")
	jars := linkJars(tb, lib,
		filepath.Join(component.Flink.Path(tb), "flink-dist*"),
		filepath.Join(component.Flink.Path(tb), "log4j*"),
		filepath.Join(component.HadoopClient.Path(tb), "*"))
	// The JobManager reaches its own blob server as localhost, wherever that listens.
	hosts := filepath.Join(conf, "hosts")
	name, _ := os.Hostname()
	suite.WriteFile(tb, hosts, host+" localhost "+name+"\n")
	opens := jvm.Opens("java.util", "java.nio", "sun.nio.ch")
	config := fmt.Sprintf(flinkConfig, job.Workers, host, strings.Join(opens, " "), job.workerOption(), hosts)
	if principal, keytab, ok := c.Login(); ok {
		config += fmt.Sprintf("security.kerberos.login.principal: %s\nsecurity.kerberos.login.keytab: %s\n", principal, keytab)
	}
	suite.WriteFile(tb, filepath.Join(conf, "config.yaml"), config)
	suite.WriteFile(tb, filepath.Join(conf, "log4j.properties"), flinkLogging)

	action := "run"
	if strings.HasPrefix(filepath.Base(jars[0]), "flink-dist-1.") {
		action = "run-application"
	}
	return Job{cluster: c, masterLog: "jobmanager.err", output: "taskmanager.out"}.submit(tb, setup.wrap(tb, process.Spec{
		Name: "flink-client",
		Dir:  setup.Dir,
		Env:  append(c.Env(), "FLINK_CONF_DIR="+conf, "FLINK_LIB_DIR="+lib),
		Args: slices.Concat(
			clientJVM(c, setup.Dir, jars...), opens,
			[]string{"-Dlog4j.configurationFile=" + filepath.Join(conf, "log4j.properties")},
			[]string{"org.apache.flink.client.cli.CliFrontend", action, "-t", "yarn-application", "-c", "FlinkSquares"},
			setup.Options, []string{jar, strconv.Itoa(job.N)},
		),
	}))
}

// linkJars fills dir with the files that match the patterns, and returns their new paths.
func linkJars(tb testing.TB, dir string, patterns ...string) (links []string) {
	tb.Helper()
	if err := os.Mkdir(dir, 0o700); err != nil {
		tb.Fatal(err)
	}
	for _, pattern := range patterns {
		jars, _ := filepath.Glob(pattern)
		for _, jar := range jars {
			link := filepath.Join(dir, filepath.Base(jar))
			if err := os.Symlink(jar, link); err != nil {
				tb.Fatal(err)
			}
			links = append(links, link)
		}
	}
	return links
}
