package sidecar

import (
	"context"
	"fmt"
	"io"
	"log/slog"
	"os"
	"os/exec"
	"os/signal"
	"strconv"
	"syscall"
	"time"

	"github.com/rmproxy/rmproxy/internal/inject"
	"github.com/rmproxy/rmproxy/internal/server"
)

// SupervisedFlag marks the process that serves in an ordinary sidecar.
const SupervisedFlag = "supervised"

const (
	// Spark gives a call up after 0.7 s, so the first restart comes at once.
	minRestartPause, maxRestartPause = 10 * time.Millisecond, 2 * time.Second
	// A child that has served for steadyAfter is in no crash loop.
	steadyAfter = 10 * time.Second
	weighEvery  = 100 * time.Millisecond
	// stopTimeout outlasts the creates that were sent, and the release of parked pods.
	stopTimeout = time.Minute
)

// A supervisor restarts the proxy inside its container, since under restartPolicy Never the kubelet does not.
type supervisor struct {
	command []string
	// memoryLimit is the container's, or 0. There the kernel may kill all of its processes, this one too.
	memoryLimit int64
	log         *slog.Logger
}

func superviseSelf(ctx context.Context, log *slog.Logger) error {
	program, err := os.Executable()
	if err != nil {
		return fmt.Errorf("finding the proxy's program: %w", err)
	}
	limit, _ := strconv.ParseInt(os.Getenv(inject.MemoryLimitVariable), 10, 64)
	command := append([]string{program}, os.Args[1:]...)
	supervisor{command: append(command, "--"+SupervisedFlag), memoryLimit: limit, log: log}.run(ctx)
	return nil // any other code would fail a pod whose manager has succeeded
}

func (s supervisor) run(ctx context.Context) {
	hangups := make(chan os.Signal, 1)
	signal.Notify(hangups, syscall.SIGHUP)
	defer signal.Stop(hangups)
	for pause := minRestartPause; ; pause = min(2*pause, maxRestartPause) {
		began := time.Now()
		err := s.runChild(ctx, hangups)
		if ctx.Err() != nil {
			return
		}
		if time.Since(began) >= steadyAfter {
			pause = minRestartPause
		}
		s.log.Error("the proxy has ended, and is started again", "cause", fmt.Sprint(err))
		select {
		case <-time.After(pause):
		case <-ctx.Done():
			return
		}
	}
}

func (s supervisor) runChild(ctx context.Context, hangups <-chan os.Signal) error {
	child := exec.CommandContext(ctx, s.command[0], s.command[1:]...)
	child.Stdout, child.Stderr, child.WaitDelay = os.Stdout, os.Stderr, stopTimeout
	if s.memoryLimit > 0 && os.Getenv("GOMEMLIMIT") == "" {
		child.Env = append(os.Environ(), fmt.Sprint("GOMEMLIMIT=", int64(float64(s.memoryLimit)*server.HeapShare)))
	}
	// The end of this pipe stops the child, which so cannot outlive this process.
	leash, err := child.StdinPipe()
	if err != nil {
		return err
	}
	child.Cancel = leash.Close
	if err := child.Start(); err != nil {
		return err
	}
	s.log.Info("proxy started", "pid", child.Process.Pid)
	ended := make(chan error, 1)
	go func() { ended <- child.Wait() }()
	for {
		select {
		case err := <-ended:
			return err
		case hangup := <-hangups:
			_ = child.Process.Signal(hangup)
		case <-time.After(weighEvery):
			if used := privateMemory(child.Process.Pid) + privateMemory(os.Getpid()); s.memoryLimit > 0 && used > s.memoryLimit/10*9 {
				_ = child.Process.Kill()
				<-ended
				return fmt.Errorf("killed near the container's memory limit, at %d of %d MiB", used>>20, s.memoryLimit>>20)
			}
		}
	}
}

// privateMemory is what the kernel cannot take back from a process, in bytes. It is 0 if that is not known.
func privateMemory(pid int) int64 {
	var size, resident, shared int64
	pages, _ := os.ReadFile(fmt.Sprintf("/proc/%d/statm", pid))
	_, _ = fmt.Sscan(string(pages), &size, &resident, &shared)
	return (resident - shared) * int64(os.Getpagesize())
}

// untilClosed returns a context that also ends with the reader.
func untilClosed(ctx context.Context, leash io.Reader) context.Context {
	ctx, cancel := context.WithCancel(ctx)
	go func() {
		defer cancel()
		_, _ = io.Copy(io.Discard, leash)
	}()
	return ctx
}
