package scheduler

import (
	"encoding/json"
	"errors"
	"fmt"
	"log/slog"
	"os"
	"path/filepath"
	"slices"
	"sync"
	"syscall"
	"time"
)

// renewNoteAfter keeps the note of a live attempt younger than silentFor.
const renewNoteAfter = 4 * time.Minute

// A note is what the next proxy must know of an attempt, and can learn from neither the master nor the server.
type note struct {
	attemptSnapshot
	// Registration is the server's answer. Under Kerberos it has the key with which the master checks its clients.
	Registration []byte `json:"registration"`
	// Listed are the names that may be on the server's blacklist.
	Listed []string `json:"listed,omitzero"`
	// ResumeID is set while the master, made to register again, counts from 0 and the server does not.
	ResumeID *int64 `json:"resume_id,omitzero"`
}

// A notebook keeps notes in a directory that only this user can read. A nil one keeps none.
type notebook struct {
	log     *slog.Logger
	parent  string
	warning sync.Once

	mu    sync.Mutex
	found string
}

func newNotebook(parent string, log *slog.Logger) *notebook {
	if parent == "" {
		return nil
	}
	return &notebook{log: log, parent: parent}
}

// dir is checked at each use: systemd empties shared memory when a user logs out, and anyone may then take the name.
func (b *notebook) dir() (_ string, err error) {
	b.mu.Lock()
	defer b.mu.Unlock()
	if isOwnDirectory(b.found) {
		return b.found, nil
	}
	if b.found, err = ownDirectory(b.parent); err == nil {
		dir := b.found
		sweep(dir)
		time.AfterFunc(silentFor, func() { sweep(dir) }) // for masters that ended while no proxy ran
	}
	return b.found, err
}

func isOwnDirectory(path string) bool {
	info, err := os.Lstat(path)
	if err != nil {
		return false
	}
	stat, ok := info.Sys().(*syscall.Stat_t)
	return ok && int(stat.Uid) == os.Geteuid() && info.IsDir() && info.Mode().Perm() == 0o700
}

// ownDirectory finds the last proxy's. Its name is not fixed, or another user could take it first.
func ownDirectory(parent string) (string, error) {
	pattern := fmt.Sprintf("rmproxy-%d-*", os.Geteuid())
	found, _ := filepath.Glob(filepath.Join(parent, pattern))
	if i := slices.IndexFunc(found, isOwnDirectory); i >= 0 {
		return found[i], nil
	}
	return os.MkdirTemp(parent, pattern)
}

func sweep(dir string) {
	if !isOwnDirectory(dir) {
		return
	}
	entries, _ := os.ReadDir(dir)
	for _, entry := range entries {
		if info, err := entry.Info(); err == nil && time.Since(info.ModTime()) >= silentFor {
			_ = os.Remove(filepath.Join(dir, entry.Name())) // another proxy may have been first
		}
	}
}

// use warns of the first failure only. An attempt that has no note is none the worse until a restart.
func (b *notebook) use(id attemptID, f func(path string) error) {
	if b == nil {
		return
	}
	dir, err := b.dir()
	if err == nil {
		err = f(filepath.Join(dir, fmt.Sprintf("%v_%d.json", id.application, id.number)))
	}
	if err != nil {
		b.warning.Do(func() { b.log.Warn("cannot keep notes on YARN applications for a restart", "cause", err.Error()) })
	}
}

func (b *notebook) read(id attemptID) (n note, found bool) {
	b.use(id, func(path string) error {
		text, err := os.ReadFile(path)
		found = err == nil && json.Unmarshal(text, &n) == nil
		return unlessMissing(err)
	})
	return n, found
}

func (b *notebook) write(id attemptID, n note) {
	b.use(id, func(path string) error {
		text, err := json.Marshal(n)
		if err == nil {
			err = os.WriteFile(path+".new", text, 0o600)
		}
		if err != nil {
			return err
		}
		return os.Rename(path+".new", path)
	})
}

func (b *notebook) remove(id attemptID) {
	b.use(id, func(path string) error { return unlessMissing(os.Remove(path)) })
}

func unlessMissing(err error) error {
	if errors.Is(err, os.ErrNotExist) {
		return nil
	}
	return err
}

// recall takes up an earlier proxy's note, before the attempt's first call.
func (a *attempt) recall() {
	if a.recalled {
		return
	}
	a.recalled = true
	n, found := a.notes.read(a.id)
	if !found {
		return
	}
	a.requests.close() // the state file's rows may be older
	a.restore(n.attemptSnapshot)
	if a.registration = n.Registration; n.ResumeID != nil {
		a.resumeID, a.unconfirmed = *n.ResumeID, true
	}
	a.blacklist.touch(n.Listed...)
}

func (a *attempt) writeNote() {
	switch saved := a.saved.Load(); {
	case a.notes == nil:
	case saved == nil || a.dismissal != "":
		a.notes.remove(a.id)
	default:
		n := note{attemptSnapshot: *saved, Registration: a.registration, Listed: a.blacklist.listed()}
		if a.unconfirmed {
			n.ResumeID = &a.resumeID
		}
		a.notes.write(a.id, n)
	}
	a.notedAt = time.Now()
}
