package helm

import (
	"os/exec"
	"path/filepath"
	"testing"
)

// released is the last commit whose chart made the certificates itself, and had a gateway of one pod.
const released = "58b18a19f05830a9fbad4f7c4d3d75fb0d900c05"

// ReleasedChart takes that chart from git. It skips the test in a shallow clone or a source archive.
func ReleasedChart(tb testing.TB) string {
	tb.Helper()
	dir := tb.TempDir()
	archive := filepath.Join(dir, "deploy.tar")
	if out, err := exec.CommandContext(tb.Context(), "git", "-C", "../..", "archive", "--output", archive, released, "deploy").CombinedOutput(); err != nil {
		tb.Skipf("needs the commit %s in git's history (try `git fetch --unshallow`): %v: %s", released, err, out)
	}
	if out, err := exec.CommandContext(tb.Context(), "tar", "-xf", archive, "-C", dir).CombinedOutput(); err != nil {
		tb.Fatalf("%v: %s", err, out)
	}
	return filepath.Join(dir, "deploy/helm/rmproxy")
}
