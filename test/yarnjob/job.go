// Package yarnjob submits real Flink, Spark and MapReduce jobs to a YARN cluster,
// with each one's own client.
package yarnjob

import (
	"encoding/json"
	"path/filepath"
	"regexp"
	"strings"
	"testing"
	"time"

	"github.com/rmproxy/rmproxy/test/await"
	"github.com/rmproxy/rmproxy/test/process"
	"github.com/rmproxy/rmproxy/test/rmproxy"
	"github.com/rmproxy/rmproxy/test/yarn"
)

// Job is a submitted application. It is killed when the test ends.
type Job struct {
	ID     string
	Client *process.Process // that submitted it

	cluster   *yarn.Cluster
	masterLog string // the file that takes the master's standard error
	output    string // the one that takes the job's standard output
}

var (
	applicationID = regexp.MustCompile(`Submitted application (application_\d+_\d+)`)
	proxyLine     = regexp.MustCompile(`\{"time":.*`)
	telling       = regexp.MustCompile(`(?m)^(\{"time":|rmproxy|.*(ERROR|Exception)).{0,300}`)
)

// submit starts a client, and completes j once the ResourceManager has the application.
func (j Job) submit(tb testing.TB, client process.Spec) *Job {
	tb.Helper()
	p := process.StartFor(tb, client)
	j.Client = p
	await.For(tb, client.Name+" to submit", 3*time.Minute, func() bool {
		exited := p.Exited()
		if match := applicationID.FindStringSubmatch(p.Log()); match != nil {
			j.ID = match[1]
		} else if exited {
			tb.Fatalf("%s ended without submitting", client.Name)
		}
		return j.ID != ""
	})
	tb.Cleanup(func() {
		j.cluster.Kill(tb, j.ID)
		if tb.Failed() {
			lines := telling.FindAllString(j.MasterLog(tb), -1)
			tb.Logf("from the log of %s:\n%s", j.ID, strings.Join(lines[max(0, len(lines)-40):], "\n"))
		}
	})
	return &j
}

// Workers returns the containers that the ResourceManager has allocated beside the masters'.
func (j *Job) Workers(tb testing.TB) []yarn.Allocation {
	tb.Helper()
	var workers []yarn.Allocation
	var attempt string
	for _, a := range j.cluster.Allocations(tb, j.ID) {
		// An id ends in ATTEMPT_NUMBER, and an attempt's first container is its master.
		parts := strings.Split(a.Container, "_")
		if of := parts[len(parts)-2]; of != attempt {
			attempt = of
		} else {
			workers = append(workers, a)
		}
	}
	return workers
}

// Output returns what the job has printed, in all its containers.
func (j *Job) Output(tb testing.TB) string {
	tb.Helper()
	return j.cluster.ContainerLog(tb, j.ID, "*", j.output)
}

// MasterLog returns the standard error of the first attempt's master.
func (j *Job) MasterLog(tb testing.TB) string {
	tb.Helper()
	return j.cluster.ContainerLog(tb, j.ID, "*_01_000001", j.masterLog)
}

// Line is a line of the proxy's log.
type Line struct {
	rmproxy.Line

	Status rmproxy.Workload `json:"status"` // in the summary
}

// ProxyLines returns what the proxy beside the master has logged so far.
func (j *Job) ProxyLines(tb testing.TB) []Line {
	tb.Helper()
	var lines []Line
	for _, text := range proxyLine.FindAllString(j.MasterLog(tb), -1) {
		var line Line
		if json.Unmarshal([]byte(text), &line) == nil {
			lines = append(lines, line)
		}
	}
	return lines
}

// Proxies counts the containers in which the wrapper ran.
func (j *Job) Proxies(tb testing.TB) int {
	tb.Helper()
	return strings.Count(j.cluster.ContainerLog(tb, j.ID, "*", "*err"), "rmproxy: running ")
}

// clientJVM begins the command line of a client that brings its own Hadoop.
func clientJVM(c *yarn.Cluster, dir string, jars ...string) []string {
	return []string{
		filepath.Join(c.JavaHome, "bin", "java"), "-XX:+UseSerialGC", "-Djava.io.tmpdir=" + dir, "-Duser.home=" + dir,
		"-cp", strings.Join(append(jars, c.ConfDir), string(filepath.ListSeparator)),
	}
}
