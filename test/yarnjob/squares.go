package yarnjob

import (
	"fmt"
	"path/filepath"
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

// Result is the line that the job must print.
func (s Squares) Result() string { return fmt.Sprintf("sum=%d\n", s.N*(s.N+1)*(2*s.N+1)/6) }

func (s Squares) workerOption() string { return "-XX:VMOptionsFile=" + s.optionsFile }
