package state

import (
	"cmp"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"time"

	"golang.org/x/sys/unix"
)

// A process that has been killed keeps its lock for the moment that it takes to end.
const lockWait, lockPoll = time.Second, 10 * time.Millisecond

var errInUse = errors.New("is in use")

// A lock keeps other proxies off a state file. The kernel ends it with the process, so none is ever
// stale. It is on a file beside that one, which is replaced at each save.
type lock struct {
	statePath string
	file      *os.File
}

// hold takes the lock, unless it has it already on the file that is now at its path.
func (l *lock) hold() error {
	path := l.statePath + ".lock"
	if held, err := l.file.Stat(); err == nil {
		if present, err := os.Stat(path); err == nil && os.SameFile(held, present) {
			return nil
		}
	}
	l.release()
	if err := os.MkdirAll(filepath.Dir(path), 0o700); err != nil {
		return err
	}
	file, err := os.OpenFile(path, os.O_RDWR|os.O_CREATE|unix.O_NOFOLLOW, 0o600)
	if err != nil {
		return err
	}
	// Any other error is from a file system that has no locks, and is better than no state.
	if err := unix.Flock(int(file.Fd()), unix.LOCK_EX|unix.LOCK_NB); errors.Is(err, unix.EWOULDBLOCK) {
		defer file.Close()
		holder, _ := io.ReadAll(io.LimitReader(file, 300))
		return fmt.Errorf("the state file %s %w by %s: give each proxy a state.file of its own",
			l.statePath, errInUse, cmp.Or(string(holder), "another proxy"))
	}
	l.file = file
	host, _ := os.Hostname()
	if file.Truncate(0) == nil {
		_, _ = fmt.Fprintf(file, "process %d on %s", os.Getpid(), host)
	}
	return nil
}

// await is hold for a proxy that starts.
func (l *lock) await() error {
	for end := time.Now().Add(lockWait); ; time.Sleep(lockPoll) {
		if err := l.hold(); !errors.Is(err, errInUse) || time.Now().After(end) {
			return err
		}
	}
}

// release leaves the file: another proxy may have opened it, and be about to lock it.
func (l *lock) release() {
	_ = l.file.Close() // there may be none
	l.file = nil
}
