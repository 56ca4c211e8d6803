package yarnjob

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"syscall"
	"testing"

	"github.com/rmproxy/rmproxy/test/suite"
)

// Squares is a job that sums the squares of 1..N, and whose workers cannot start
// until EndOutage is called.
type Squares struct {
	N, Workers int

	// optionsFile is named on each worker's command line. Without it a JVM exits with code 1.
	optionsFile string
}

// NewSquares begins the outage.
func NewSquares(tb testing.TB, n, workers int) Squares {
	tb.Helper()
	return Squares{N: n, Workers: workers, optionsFile: filepath.Join(tb.TempDir(), "jvm-options")}
}

// EndOutage lets workers start.
func (s Squares) EndOutage(tb testing.TB) {
	tb.Helper()
	suite.WriteFile(tb, s.optionsFile, "")
}

// Stall ends the outage, but has each worker's JVM wait, at no cost, until release is called.
// Workers that boot would take the processor from the NodeManager that is being timed.
func (s Squares) Stall(tb testing.TB) (release func()) {
	tb.Helper()
	if err := syscall.Mkfifo(s.optionsFile, 0o600); err != nil {
		tb.Fatal(err)
	}
	return func() {
		pipe, err := os.OpenFile(s.optionsFile, os.O_RDWR, 0)
		if err == nil {
			err = errors.Join(os.Rename(suite.TempFile(tb, ""), s.optionsFile), pipe.Close())
		}
		if err != nil {
			tb.Fatal(err)
		}
	}
}

// Result is the line that the job must print.
func (s Squares) Result() string { return fmt.Sprintf("sum=%d\n", s.N*(s.N+1)*(2*s.N+1)/6) }

func (s Squares) workerOption() string { return "-XX:VMOptionsFile=" + s.optionsFile }
