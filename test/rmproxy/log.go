package rmproxy

import (
	"encoding/json"
	"strings"
	"testing"
	"time"

	"github.com/rmproxy/rmproxy/test/await"
)

// Line is one line of the proxy's log.
type Line struct {
	Time    time.Time `json:"time"`
	Level   string    `json:"level"`
	Message string    `json:"msg"`

	Pid      int    `json:"pid"`
	Listener string `json:"listener"`
	Address  string `json:"address"`

	Workload string `json:"workload"`
	From     string `json:"from"`
	To       string `json:"to"`
	Cause    string `json:"cause"`
}

// Lines returns the JSON lines logged so far.
func (p *Proxy) Lines() []Line { return ParseLines(p.Log()) }

// ParseLines returns the JSON lines of a log.
func ParseLines(log string) []Line {
	var lines []Line
	for text := range strings.Lines(log) {
		var line Line
		if json.Unmarshal([]byte(text), &line) == nil {
			lines = append(lines, line)
		}
	}
	return lines
}

// StateChanges returns the changes of state logged so far.
func (p *Proxy) StateChanges() []Line {
	var changes []Line
	for _, line := range p.Lines() {
		if line.Message == "state changed" {
			changes = append(changes, line)
		}
	}
	return changes
}

// Address waits for the named listener and returns its host and port.
func (p *Proxy) Address(tb testing.TB, listener string) string {
	tb.Helper()
	var address string
	await.For(tb, "the "+listener+" listener", 30*time.Second, func() bool {
		if p.Exited() {
			tb.Fatal("rmproxy has exited")
		}
		for _, line := range p.Lines() {
			if line.Message == "listening" && line.Listener == listener {
				address = line.Address
			}
		}
		return address != ""
	})
	return address
}
