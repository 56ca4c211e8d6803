package exec

import (
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"os/signal"
	"strconv"
	"time"

	"golang.org/x/sys/unix"
)

// `rmproxy exec` is two processes. The wrapper stands for the command: its caller waits for it and
// signals it. Its child is the proxy, which runs the command and may outlast it. Each clears up
// if the other is killed.

// linkVariable gives the proxy the descriptor of its socket to the wrapper.
const linkVariable = "RMPROXY_EXEC_LINK"

// What the proxy tells the wrapper. The last is followed by the command's exit code.
const (
	saysStarting byte = iota
	saysEnded
	saysStaying
)

// NeedsWrapper is false in the process that Wrap has started.
func NeedsWrapper() bool { return os.Getenv(linkVariable) == "" }

// Wrap runs this program again, as the proxy, and returns when the command has ended.
func Wrap() error {
	signals, stop := catchSignals()
	defer stop()
	proxy, link, err := startProxy()
	if err != nil {
		return fmt.Errorf("starting the proxy's process: %w", err)
	}
	said := make(chan byte)
	go func() {
		defer close(said)
		for word := make([]byte, 1); ; said <- word[0] {
			if _, err := link.Read(word); err != nil {
				return
			}
		}
	}()
	for serving := false; ; {
		select {
		case sig := <-signals:
			forward(sig, proxy.Process)
		case word, lives := <-said:
			switch {
			case !lives:
				err := proxy.Wait()
				if serving {
					fmt.Fprintf(os.Stderr, "rmproxy: the proxy has died (%v), so the command is ended\n", err)
					endOrphans()
					removeAbandonedFolders()
				}
				return exited(proxy.ProcessState, err)
			case word == saysStaying:
				return &ExitError{Code: int(<-said), Ran: true, err: errors.New("the command has left processes running")}
			case word == saysStarting:
				adoptOrphans()
			}
			serving = word == saysStarting
		}
	}
}

func startProxy() (*exec.Cmd, *os.File, error) {
	self, err := os.Executable()
	if err != nil {
		return nil, nil, err
	}
	ends, err := unix.Socketpair(unix.AF_UNIX, unix.SOCK_STREAM, 0)
	if err != nil {
		return nil, nil, err
	}
	// The proxy inherits its end where it is. ExtraFiles would displace a descriptor that is meant for the command.
	unix.CloseOnExec(ends[0])
	defer unix.Close(ends[1])
	proxy := &exec.Cmd{
		Path: self, Args: os.Args, Env: append(os.Environ(), linkVariable+"="+strconv.Itoa(ends[1])),
		Stdin: os.Stdin, Stdout: os.Stdout, Stderr: os.Stderr,
	}
	return proxy, os.NewFile(uintptr(ends[0]), "link"), proxy.Start()
}

// endOrphans gives the command, and all that it has started, the time to stop that a driver gets.
func endOrphans() {
	warned := map[int]bool{}
	for began := time.Now(); time.Since(began) < 2*driverGrace; time.Sleep(orphanPoll) {
		orphans := reapOrphans(0)
		if len(orphans) == 0 {
			return
		}
		for _, pid := range orphans {
			if time.Since(began) > driverGrace {
				_ = unix.Kill(pid, unix.SIGKILL)
			} else if !warned[pid] {
				_, warned[pid] = unix.Kill(pid, unix.SIGTERM), true
			}
		}
	}
}

// A wrapper is the proxy's view of that process. It is nil if there is none.
type wrapper struct {
	link *os.File
	pid  int
	gone chan struct{}
}

// findWrapper must come before any child is started, which would inherit the link.
func findWrapper() *wrapper {
	descriptor, err := strconv.Atoi(os.Getenv(linkVariable))
	if err != nil {
		return nil
	}
	_ = os.Unsetenv(linkVariable)
	unix.CloseOnExec(descriptor)
	// A log whose reader has left must not end the proxy. Unlike Ignore, this is not inherited.
	signal.Notify(make(chan os.Signal, 1), unix.SIGPIPE)
	w := &wrapper{link: os.NewFile(uintptr(descriptor), "link"), pid: os.Getppid(), gone: make(chan struct{})}
	go func() {
		_, _ = io.Copy(io.Discard, w.link)
		close(w.gone)
	}()
	return w
}

func (w *wrapper) say(words ...byte) {
	if w != nil {
		_, _ = w.link.Write(words) // it may have been killed
	}
}

// leave has the wrapper return, while the proxy stays. Whoever reads the command's output to its
// end must not wait for the proxy, so that keeps only a log that goes to a file or a terminal.
func (w *wrapper) leave(outcome error) {
	if null, err := os.OpenFile(os.DevNull, os.O_RDWR, 0); err == nil {
		defer null.Close()
		for descriptor, stream := range []*os.File{os.Stdin, os.Stdout, os.Stderr} {
			if info, err := stream.Stat(); stream != os.Stderr || err == nil && info.Mode()&(os.ModeNamedPipe|os.ModeSocket) != 0 {
				_ = unix.Dup2(int(null.Fd()), descriptor)
			}
		}
	}
	var code int
	if exit, ok := errors.AsType[*ExitError](outcome); ok {
		code = exit.Code
	}
	w.say(saysStaying, byte(code))
}
