package master

import (
	"encoding/json"
	"strings"
	"testing"
)

// Kind says what the master saw.
type Kind string

// The kinds of event.
const (
	Granted   Kind = "granted"
	Surplus   Kind = "surplus" // granted, not needed and released
	Refused   Kind = "refused" // granted, rejected by its NodeManager and released
	Completed Kind = "completed"
	NewToken  Kind = "token"

	registered Kind = "registered" // once for each attempt
	obeyed     Kind = "obeyed"
)

// Event is something that the master saw.
type Event struct {
	Kind    Kind
	Attempt int

	Container string
	Host      string
	Memory    int
	Priority  int
	Request   int // the allocation request id
	Exit      int
	Leaks     bool // the diagnostics hold the worker's DB_PASSWORD
}

// Events returns those of one kind, oldest first.
func (m *Master) Events(tb testing.TB, kind Kind) []Event {
	tb.Helper()
	var events []Event
	for line := range strings.Lines(m.read(tb, "events")) {
		// Tests poll this, and decoding is slow under the race detector.
		if !strings.HasPrefix(line, `{"kind":"`+string(kind)+`"`) {
			continue
		}
		var event Event
		if err := json.Unmarshal([]byte(line), &event); err != nil {
			tb.Fatalf("%s: %v", line, err)
		}
		events = append(events, event)
	}
	return events
}
