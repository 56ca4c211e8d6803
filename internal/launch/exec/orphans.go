package exec

import (
	"log/slog"
	"os"
	"os/signal"
	"time"

	"github.com/prometheus/procfs"
	"golang.org/x/sys/unix"
)

const (
	orphanPoll = 50 * time.Millisecond
	// orphanGrace lets helpers that end with the command do so.
	orphanGrace = 500 * time.Millisecond
	// reapPause spaces the searches for orphans that have ended.
	reapPause = 250 * time.Millisecond
)

// reapOrphans returns the children that live, but for one that another waits for.
func reapOrphans(except int) (living []int) {
	// One that ends during the search may hand on a child that the search has passed.
	for reaped := true; reaped; {
		var children []int
		all, _ := procfs.AllProcs()
		for _, process := range all {
			if stat, err := process.Stat(); err == nil && stat.PPID == os.Getpid() && stat.PID != except {
				children = append(children, stat.PID)
			}
		}
		living, reaped = nil, false
		for _, pid := range children {
			if ended, err := unix.Wait4(pid, nil, unix.WNOHANG, nil); ended == pid {
				reaped = true
			} else if err == nil {
				living = append(living, pid)
			}
		}
	}
	return living
}

// A family is the command and what it has left behind, which have the proxy's address too.
// With no wrapper it is the command alone.
type family struct {
	wrapper *wrapper
	// deaths yields soon after a child has ended.
	deaths chan struct{}
}

// newFamily is called just before the command starts: a browser that a login has opened is not of it.
func newFamily(w *wrapper) family {
	f := family{wrapper: w, deaths: make(chan struct{})}
	if w == nil {
		return f
	}
	w.say(saysStarting)
	adoptOrphans()
	signals := make(chan os.Signal, 1)
	signal.Notify(signals, unix.SIGCHLD)
	go func() {
		for range signals {
			time.Sleep(reapPause)
			f.deaths <- struct{}{}
		}
	}()
	return f
}

// abandoned is closed when the wrapper has been killed.
func (f family) abandoned() <-chan struct{} {
	if f.wrapper == nil {
		return nil
	}
	return f.wrapper.gone
}

// outlast returns when all that the command has left running has ended. Its caller does not wait for that.
func (f family) outlast(outcome error, signals <-chan os.Signal, giveUp causes, log *slog.Logger) {
	if f.wrapper == nil || f.wrapper.pid == 1 { // whose end is the container's
		return
	}
	orphans := reapOrphans(0)
	for end := time.Now().Add(orphanGrace); len(orphans) > 0 && time.Now().Before(end); orphans = reapOrphans(0) {
		time.Sleep(orphanPoll)
	}
	if len(orphans) == 0 {
		return
	}
	log.Info("the command has left processes running, and the proxy serves until they end", "processes", orphans, "proxy", os.Getpid())
	f.wrapper.leave(outcome)
	for ending := false; len(orphans) > 0; orphans = reapOrphans(0) {
		for _, pid := range orphans {
			if ending {
				_ = unix.Kill(pid, unix.SIGTERM) // until it is reaped, the id is its own
			}
		}
		select {
		case <-f.deaths:
			ending = false
		case sig := <-signals: // the others are a terminal's, which a daemon has left
			ending = sig == unix.SIGTERM
		case <-giveUp:
			for _, pid := range orphans {
				if orphan, err := os.FindProcess(pid); err == nil {
					endDriver(orphan)
				}
			}
		}
	}
}
