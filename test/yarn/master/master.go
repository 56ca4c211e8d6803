// Package master runs a small application master, built on Hadoop's own
// AMRMClient and NMClient, that has whichever fault a test chooses.
package master

import (
	_ "embed"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/rmproxy/rmproxy/test/await"
	"github.com/rmproxy/rmproxy/test/component"
	"github.com/rmproxy/rmproxy/test/jvm"
	"github.com/rmproxy/rmproxy/test/suite"
	"github.com/rmproxy/rmproxy/test/yarn"
)

var (
	//go:embed Master.java
	source string
	//go:embed worker.sh
	workerScript []byte

	jar suite.Shared[string]
)

// Options describe a master and its application.
type Options struct {
	yarn.Submission // all but its Command

	Commands []Command // obeyed before the first heartbeat
	Fault    Fault     // in force from the start

	// With neither of these the master talks straight to the ResourceManager.
	Schedulers []string // a proxy's address for each ResourceManager
	Wrapper    []string // an `rmproxy exec` command line, up to and including "--"
}

// Master is a running application.
type Master struct {
	ID      string
	Cluster *yarn.Cluster

	dir string
}

// Start submits the application and returns once its master has registered.
func Start(tb testing.TB, c *yarn.Cluster, options Options) *Master {
	tb.Helper()
	java := jvm.With(tb, component.Hadoop)
	classes := jar.Get(tb, func() (string, error) { return java.Compile("Master", source) })
	// Not TempDir: containers may write there for a moment after the test.
	dir, err := suite.Dir("master")
	if err != nil {
		tb.Fatal(err)
	}
	m := &Master{Cluster: c, dir: dir}
	if err := errors.Join(
		os.Mkdir(m.path("workers"), 0o700),
		os.WriteFile(m.path("worker.sh"), workerScript, 0o600),
		os.WriteFile(m.path("master.sh"), []byte(m.script(classes, options)), 0o600),
		m.setFault(options.Fault),
	); err != nil {
		tb.Fatal(err)
	}
	if options.Fault == MissingFile {
		options.Commands = append([]Command{localize}, options.Commands...)
	}
	m.send(tb, options.Commands)

	options.Command = quote(append(options.Wrapper, "sh", m.path("master.sh"))...) + " 2>>" + quote(m.path("wrapper.log"))
	jvm.InTurn(func() {
		m.ID = c.Submit(tb, options.Submission)
		tb.Cleanup(func() { m.showIfFailed(tb) })
		await.For(tb, "the master to register", 2*time.Minute, func() bool { return len(m.Events(tb, registered)) > 0 })
	})
	return m
}

func (m *Master) script(classes string, options Options) string {
	var script strings.Builder
	for i, address := range options.Schedulers {
		fmt.Fprintf(&script, "export RMPROXY_YARN_SCHEDULER_%d=%s\n", i+1, address)
	}
	args := append(m.Cluster.Java(m.dir, classes), "-Xmx96m", "Master", m.dir)
	if options.Schedulers != nil || options.Wrapper != nil {
		for _, rm := range m.Cluster.ResourceManagers {
			args = append(args, rm.SchedulerKey())
		}
	}
	fmt.Fprintf(&script, "exec %s >>%s 2>&1\n", quote(args...), quote(m.path("master.log")))
	return script.String()
}

// quote returns the words as a shell must be given them.
func quote(words ...string) string {
	quoted := make([]string, len(words))
	for i, word := range words {
		quoted[i] = "'" + strings.ReplaceAll(word, "'", `'\''`) + "'"
	}
	return strings.Join(quoted, " ")
}

func (m *Master) path(name string) string { return filepath.Join(m.dir, name) }

// read returns the whole lines of a file that may not be there yet.
func (m *Master) read(tb testing.TB, name string) string {
	tb.Helper()
	text, err := os.ReadFile(m.path(name))
	if err != nil && !errors.Is(err, os.ErrNotExist) {
		tb.Fatal(err)
	}
	return string(text[:strings.LastIndexByte(string(text), '\n')+1])
}

// WrapperLog returns what the Wrapper has written to stderr.
func (m *Master) WrapperLog(tb testing.TB) string {
	tb.Helper()
	return m.read(tb, "wrapper.log")
}

func (m *Master) showIfFailed(tb testing.TB) {
	tb.Helper()
	if !tb.Failed() {
		return
	}
	for _, name := range []string{"events", "master.log", "wrapper.log"} {
		lines := slices.Collect(strings.Lines(m.read(tb, name)))
		tb.Logf("%s of %s ends:\n%s", name, m.ID, strings.Join(lines[max(0, len(lines)-30):], ""))
	}
}
