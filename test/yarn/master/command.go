package master

import (
	"fmt"
	"os"
	"strings"
	"testing"
	"time"

	"github.com/rmproxy/rmproxy/test/await"
)

// Priority is that of all the master's requests.
const Priority = 3

// Command is an order to the master.
type Command string

// The commands without arguments.
const (
	Forgetful     Command = "forgetful"      // never call removeContainerRequest
	NeverReplace  Command = "never-replace"  // do not ask again when a worker dies
	ReplaceSpread Command = "replace-spread" // send a scheduling request for the workers of Spread that have just died
	Hush          Command = "silent true"    // send no heartbeats
	Speak         Command = "silent false"
)

// Want sets the number of workers of the usual size.
func Want(workers int) Command { return WantSize(workers, 128) }

// WantSize sets the number of workers with this much memory.
func WantSize(workers, mebibytes int) Command {
	return Command(fmt.Sprintf("want %d %d", workers, mebibytes))
}

// Spread sends a scheduling request for workers of which a node takes only one.
func Spread(workers int) Command { return Command(fmt.Sprintf("spread worker %d", workers)) }

// Fetch has each later worker need the file at an HTTP address.
func Fetch(url string) Command { return Command("fetch " + url) }

// RequestID sets the allocation request id of later requests.
func RequestID(id int) Command { return Command(fmt.Sprintf("request-id %d", id)) }

// Blacklist adds a host to the application's own blacklist.
func Blacklist(host string) Command { return Command("blacklist " + host) }

// Do returns once the master has taken the commands.
func (m *Master) Do(tb testing.TB, commands ...Command) {
	tb.Helper()
	m.send(tb, commands)
	sent := strings.Count(m.read(tb, "commands"), "\n")
	await.For(tb, "the master to obey", time.Minute, func() bool { return len(m.Events(tb, obeyed)) >= sent })
}

// Finish makes the master unregister, and fails the test unless YARN records a success.
func (m *Master) Finish(tb testing.TB) {
	tb.Helper()
	m.send(tb, []Command{"finish"})
	if report := m.Cluster.AwaitEnd(tb, m.ID, time.Minute); report.FinalStatus != "SUCCEEDED" {
		tb.Errorf("the application did not succeed: %+v", report)
	}
}

func (m *Master) send(tb testing.TB, commands []Command) {
	tb.Helper()
	var text []byte
	for _, command := range commands {
		text = fmt.Appendln(text, command)
	}
	file, err := os.OpenFile(m.path("commands"), os.O_WRONLY|os.O_CREATE|os.O_APPEND, 0o600)
	if err != nil {
		tb.Fatal(err)
	}
	defer file.Close()
	if _, err := file.Write(text); err != nil {
		tb.Fatal(err)
	}
}
