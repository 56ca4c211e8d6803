package sidecar

import (
	"bufio"
	"context"
	"io"
	"log/slog"
	"os"
	"strings"
	"testing"
	"time"
)

func TestAChildIsReplacedBeforeTheKernelKillsItsContainer(t *testing.T) {
	const hog = `x=x; for i in $(seq 27); do x=$x$x; done; read end` // 128 MiB
	logged, log := io.Pipe()
	ctx, stop := context.WithTimeout(t.Context(), time.Minute)
	defer stop()
	s := supervisor{command: []string{"sh", "-c", hog}, memoryLimit: privateMemory(os.Getpid()) + 100<<20, log: slog.New(slog.NewTextHandler(log, nil))}
	go func() {
		defer log.Close()
		s.run(ctx)
	}()
	var lines []string
	for scanner := bufio.NewScanner(logged); scanner.Scan(); {
		if lines = append(lines, scanner.Text()); len(lines) == 3 {
			stop()
		}
	}
	if len(lines) < 3 || !strings.Contains(lines[1], "near the container's memory limit") || !strings.Contains(lines[2], "proxy started") {
		t.Errorf("the log is %q, want a start, a kill and another start", lines)
	}
}

func TestAChildHasAShareOfItsContainerUnlessTheUserSetsItsHeap(t *testing.T) {
	for set, want := range map[string]string{"": "51539607552", "100MiB": "100MiB"} {
		t.Setenv("GOMEMLIMIT", set)
		s := supervisor{command: []string{"sh", "-c", `test "$GOMEMLIMIT" = "$0"`, want}, memoryLimit: 64 << 30, log: slog.New(slog.DiscardHandler)}
		if err := s.runChild(t.Context(), nil); err != nil {
			t.Errorf("with GOMEMLIMIT=%q the child's is not %s: %v", set, want, err)
		}
	}
}
