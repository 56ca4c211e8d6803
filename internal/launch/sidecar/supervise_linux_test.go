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
