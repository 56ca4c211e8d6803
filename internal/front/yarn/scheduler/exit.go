package scheduler

import (
	"fmt"
	"regexp"
	"strings"
	"time"

	"github.com/rmproxy/rmproxy/internal/admission"
	"github.com/rmproxy/rmproxy/internal/admission/blame"
	"github.com/rmproxy/rmproxy/internal/front/wire"
	"github.com/rmproxy/rmproxy/internal/front/yarn/diagnostics"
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

var timestamp = regexp.MustCompile(`^\[\d{4}-[^\]]*\]`)

// readEndTime dates an ending by the stamp on its diagnostics. That is in the node's time
// zone, which it does not name. But zones differ by whole quarters of an hour, and a master
// is given up after one, so the last quarter has only one time that fits.
func readEndTime(status wire.Message) (time.Time, bool) {
	const zoneStep = 15 * time.Minute
	stamp, err := time.Parse("[2006-01-02 15:04:05.000]", timestamp.FindString(strings.TrimSpace(status.Text(statusDiagnostics))))
	return time.Now().Add(-((time.Since(stamp)%zoneStep + zoneStep) % zoneStep)), err == nil
}

// readEnding explains an ending by its exit status and its diagnostics.
func readEnding(status wire.Message) (admission.Phase, blame.Cause) {
	exit, said := status.Int(statusExit, exitUnset), status.Text(statusDiagnostics)
	cause := diagnostics.Explain(fmt.Sprint("exit status ", exit), said)
	if exit == exitUnset && cause.Text == cause.Reason {
		cause.Text += ": it was not launched, as when its files cannot be fetched"
	}
	switch {
	case exit == 0:
		return admission.Succeeded, blame.Cause{}
	case exit == exitUnset, exit == exitLaunchError, exit == exitAborted && strings.Contains(said, "expired since it was unused"):
		return admission.Aborted, cause
	case exit > 0 && exit != exitLost, exit == exitVirtualMemory, exit == exitPhysicalMemory, exit == exitLogLimit:
		return admission.Crashed, cause
	default: // stopped by its master, or the cluster's doing
		return admission.Gone, blame.Cause{}
	}
}
