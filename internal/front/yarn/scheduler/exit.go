package scheduler

import (
	"fmt"
	"regexp"
	"strings"
	"time"

	"github.com/rmproxy/rmproxy/internal/admission"
	"github.com/rmproxy/rmproxy/internal/admission/blame"
	"github.com/rmproxy/rmproxy/internal/front"
	"github.com/rmproxy/rmproxy/internal/front/yarn/wire"
)

// Exit statuses, of ContainerExitStatus and of the NodeManager.
const (
	exitUnset          = -1000
	exitLaunchError    = -1
	exitAborted        = -100
	exitVirtualMemory  = -103
	exitPhysicalMemory = -104
	exitStopped        = -105
	exitLogLimit       = -109
	exitLost           = 154
)

const maxCauseRunes = 420 // leaves room for the status and the node in the 500 that are shown

var timestamp = regexp.MustCompile(`^\[\d{4}-[^\]]*\]`)

// readEndTime dates an ending by the stamp on its diagnostics. That is in the node's time
// zone, which it does not name. But zones differ by whole quarters of an hour, and a master
// is given up after one, so the last quarter has only one time that fits.
func readEndTime(status wire.Message) (time.Time, bool) {
	const zoneStep = 15 * time.Minute
	stamp, err := time.Parse("[2006-01-02 15:04:05.000]", timestamp.FindString(strings.TrimSpace(status.Text(statusDiagnostics))))
	return time.Now().Add(-((time.Since(stamp)%zoneStep + zoneStep) % zoneStep)), err == nil
}

// firstWords returns the first line that says more than the time.
func firstWords(diagnostics string) string {
	for line := range strings.Lines(diagnostics) {
		if line = strings.TrimSpace(timestamp.ReplaceAllString(strings.TrimSpace(line), "")); line != "" {
			return line
		}
	}
	return ""
}

// withRootCause is for a stack trace, which may begin with no more than the name of a wrapper.
func withRootCause(line, diagnostics string) string {
	const mark = "\nCaused by: "
	at := strings.LastIndex(diagnostics, mark)
	if at < 0 {
		return line
	}
	switch root := firstWords(diagnostics[at+len(mark):]); {
	case strings.Contains(line, root):
		return line
	case !strings.Contains(line, " "), !timestamp.MatchString(diagnostics): // a node cuts a long text at the front
		return root
	default:
		return line + ": " + root
	}
}

// readEnding explains an ending by the first line of its diagnostics. The rest is the tail
// of the container's own logs, which may hold its environment.
func readEnding(status wire.Message) (admission.Phase, blame.Cause) {
	exit := status.Int(statusExit, exitUnset)
	line := firstWords(status.Text(statusDiagnostics))
	if exit == exitUnset { // nothing ran, so all of the text is the node's
		line = withRootCause(line, status.Text(statusDiagnostics))
	}
	line = front.Hide(line)
	reason := fmt.Sprint("exit status ", exit)
	cause := blame.Cause{Reason: reason, Text: strings.TrimSuffix(fmt.Sprintf("%s: %.*s", reason, maxCauseRunes, line), ": ")}
	switch {
	case exit == 0:
		return admission.Succeeded, blame.Cause{}
	case exit == exitUnset, exit == exitLaunchError, exit == exitAborted && strings.Contains(line, "expired since it was unused"):
		return admission.Aborted, cause
	case exit > 0 && exit != exitLost, exit == exitVirtualMemory, exit == exitPhysicalMemory, exit == exitLogLimit:
		return admission.Crashed, cause
	default: // stopped by its master, or the cluster's doing
		return admission.Gone, blame.Cause{}
	}
}
