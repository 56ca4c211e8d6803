package scheduler

import (
	"slices"
	"strings"
	"testing"

	"github.com/rmproxy/rmproxy/internal/admission/blame"
)

func TestCauseHoldsNoCredentialsAndIsShort(t *testing.T) {
	for diagnostics, want := range map[string]string{
		"Failed to download s3a://AKIA:se%2Fcret@jobs/a.jar: 403":        "Failed to download s3a://[hidden]@jobs/a.jar: 403",
		"http://nn:9870/webhdfs/v1/a.jar?op=OPEN&delegation=secret gave": "http://nn:9870/webhdfs/v1/a.jar?[hidden] gave",
		"File hdfs://nn:8020/user/a@REALM/a.jar does not exist":          "File hdfs://nn:8020/user/a@REALM/a.jar does not exist",
		"abfs://jobs@account/a.jar is missing?":                          "abfs://jobs@account/a.jar is missing?",
		strings.Repeat("x", 1<<16):                                       strings.Repeat("x", maxCauseRunes),
	} {
		if _, got := readEnding(textField(statusDiagnostics, diagnostics)); got.Text != "exit status -1000: "+want {
			t.Errorf("got %.100q, want %.100q", got.Text, want)
		}
	}
}

// Users' alerts match on these labels and texts.
func TestCauseTextsAndReasonLabels(t *testing.T) {
	for _, test := range []struct {
		exit                      int64
		diagnostics, reason, text string
	}{
		{1, "[2026-01-01 00:00:00.000]Exception from container-launch.\nstderr", "exit status 1", "exit status 1: Exception from container-launch."},
		{-1000, "[2026-01-01 00:00:00.000]\n\nCould not obtain block\n\tat x", "exit status -1000", "exit status -1000: Could not obtain block"},
		{1, "[2026-01-01 00:00:00.000]\n[2026-01-01 00:00:00.001]Container exited.\nstderr", "exit status 1", "exit status 1: Container exited."},
		{-1000, "[2026-01-01 00:00:00.000]\njava.Wrapper\nCaused by: x\nCaused by: No block\n\tat x", "exit status -1000", "exit status -1000: No block"},
		{-1000, "[2026-01-01 00:00:00.000]Download failed\nCaused by: No block", "exit status -1000", "exit status -1000: Download failed: No block"},
		{-1000, "at x.y(Z.java:1)\nCaused by: No block", "exit status -1000", "exit status -1000: No block"},
		{1, "[2026-01-01 00:00:00.000]It ended.\nCaused by: its own output", "exit status 1", "exit status 1: It ended."},
		{137, "", "exit status 137", "exit status 137"},
		{-104, "beyond physical memory: 2 GB", "exit status -104", "exit status -104: beyond physical memory: 2 GB"},
		{-100, "Container expired since it was unused", "exit status -100", "exit status -100: Container expired since it was unused"},
	} {
		_, cause := readEnding(slices.Concat(intField(statusExit, test.exit), textField(statusDiagnostics, test.diagnostics)))
		w := worker{node: nodeID{host: "n1", port: 8041}}
		got := w.explain(cause)
		if want := (blame.Cause{Reason: test.reason, Text: test.text + " (node n1:8041)", Suspects: blame.Template | blame.Node}); got != want {
			t.Errorf("got %+v, want %+v", got, want)
		}
	}
}
