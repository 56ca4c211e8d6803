package scheduler

import (
	"slices"
	"testing"

	"github.com/rmproxy/rmproxy/internal/admission/blame"
)

// Users' alerts match on these labels and texts.
func TestCauseTextsAndReasonLabels(t *testing.T) {
	for _, test := range []struct {
		exit                      int64
		diagnostics, reason, text string
	}{
		{1, "[2026-01-01 00:00:00.000]Exception from container-launch.\nstderr", "exit status 1", "exit status 1"},
		{1, "Exception from container-launch.\nUnrecognized VM option 'x'", "exit status 1", "exit status 1: the JVM rejects its options"},
		{-1000, "[2026-01-01 00:00:00.000]\n\nCould not obtain block\n\tat x", "exit status -1000", "exit status -1000: HDFS cannot serve one of its files (Could not obtain block)"},
		{-1000, "unheard of", "exit status -1000", "exit status -1000: it was not launched, as when its files cannot be fetched"},
		{-1000, "[2026-01-01 00:00:00.000]File file:/tmp/a.jar does not exist\nat", "exit status -1000", "exit status -1000: the file a.jar does not exist"},
		{-1000, "File does not exist: hdfs://nn:8020/u/.staging/a.jar\nat", "exit status -1000", "exit status -1000: the file a.jar does not exist"},
		{-1000, "File s3a://KEY:1/b@bucket/a.jar does not exist", "exit status -1000", "exit status -1000: a file that it needs does not exist"},
		{-1000, "at x.y(Z.java:1)\nCaused by: java.io.IOException: No space left on device", "exit status -1000", "exit status -1000: the node's disks are full or bad"},
		{1, "Last 4096 bytes of stderr :\nWARN timeout: Permission denied", "exit status 1", "exit status 1"},
		{137, "", "exit status 137", "exit status 137"},
		{
			-104, "is running 9B beyond the 'PHYSICAL' memory limit. Current usage: 2.1 GB of 2 GB physical memory used",
			"exit status -104", "exit status -104: it used 2.1 GB of physical memory, and may use 2 GB",
		},
		{-100, "Container expired since it was unused", "exit status -100", "exit status -100: its master never launched it"},
	} {
		_, cause := readEnding(slices.Concat(intField(statusExit, test.exit), textField(statusDiagnostics, test.diagnostics)))
		w := worker{node: nodeID{host: "n1", port: 8041}}
		got := w.explain(cause)
		if want := (blame.Cause{Reason: test.reason, Text: test.text + " (node n1:8041)", Detail: test.diagnostics, Suspects: blame.Template | blame.Node}); got != want {
			t.Errorf("got %+v, want %+v", got, want)
		}
	}
}
