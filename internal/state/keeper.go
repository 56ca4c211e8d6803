package state

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"log/slog"
	"os"
	"sync"
	"sync/atomic"
	"time"

	"github.com/rmproxy/rmproxy/internal/admission"
)

// A Section is a front's part of the file: a JSON object that only the front reads.
type Section interface {
	Snapshot() (json.RawMessage, error)
	// Restore takes over the starts. After an error it has changed nothing.
	Restore(json.RawMessage, []admission.RestoredStart) error
}

// An Order says when a section's snapshot is taken, since the proxy runs on during a save.
type Order int

// The orders.
const (
	// BeforeCore is for a section that says how far the news has been heard, which may
	// then be replayed but is never skipped.
	BeforeCore Order = iota
	// AfterCore is for a section that must know of each start that the core has saved.
	AfterCore
)

// emptySection is left out of the file, and stands in for a section that is not there.
const emptySection = "{}"

const (
	// minPause gathers the changes of a burst into one write. A large state pauses for
	// pauseFactor times as long as its write took.
	minPause    = 100 * time.Millisecond
	pauseFactor = 10
	retryPause  = 5 * time.Second
	// refreshEvery keeps a quiet watch's place in the file young enough for the server to replay from.
	refreshEvery = 30 * time.Second
	// flushWait ends before the status page gives a request up.
	flushWait = 4 * time.Second
)

// A Keeper restores a core and its fronts from a file, and saves them as they change.
// With no path it does nothing. No fault of the file's stops the proxy.
type Keeper struct {
	path    string
	core    *admission.Core
	log     *slog.Logger
	lock    lock
	journal *journal

	// Used only before Start.
	saved  map[string]json.RawMessage // the sections
	starts map[string][]admission.RestoredStart
	damage error // of the sections
	// Fixed from Start on.
	sections map[Order]map[string]Section

	flushes chan chan error
	closed  context.Context
	close   context.CancelFunc
	running sync.WaitGroup
	fault   atomic.Pointer[string]
}

// Open restores a new core. Hand the keeper each front before it serves, and then call Start.
// It fails only if another proxy has the file.
func Open(path string, core *admission.Core, log *slog.Logger) (*Keeper, error) {
	k := &Keeper{path: path, core: core, log: log.With("file", path), lock: lock{statePath: path}, journal: newJournal(path), flushes: make(chan chan error)}
	k.sections = map[Order]map[string]Section{BeforeCore: {}, AfterCore: {}}
	k.fault.Store(new(""))
	if path != "" {
		if err := k.restore(); err != nil {
			return nil, err
		}
	}
	if k.closed, k.close = context.WithCancel(context.Background()); k.path != "" {
		notes := newNoteQueue(k.closed)
		core.SetJournal(notes.add)
		k.running.Go(func() { notes.serve(k.journal.write) })
	}
	return k, nil
}

func (k *Keeper) restore() error {
	var file File
	err := checkRegular(k.path)
	if err == nil {
		if err := k.lock.await(); errors.Is(err, errInUse) { // the first save will tell of any other error
			return err
		}
		removeDrafts(k.path)
		file, err = read(k.path)
	}
	if err == nil {
		if k.starts, err = k.core.Restore(admission.WithNotes(file.Workloads, k.journal.read())); err != nil {
			err = fmt.Errorf("%w: %w", errDamaged, err)
		}
	}
	switch {
	case errors.Is(err, errDamaged):
		k.journal.discard()
		k.setAside(err, "starting afresh")
	case err != nil:
		k.path = "" // what cannot be read now may be whole, and must not be replaced
		k.fault.Store(new(err.Error()))
		k.log.Warn("cannot read the state file: going on without one", "cause", err.Error())
	case file.Format != 0:
		k.saved = file.Sections
		k.log.Info("state restored", "workloads", len(file.Workloads), "saved_at", file.SavedAt)
	}
	return nil
}

func (k *Keeper) setAside(cause error, outcome string) {
	aside := k.path + ".damaged-" + time.Now().UTC().Format("20060102T150405Z")
	if err := os.Rename(k.path, aside); err != nil {
		k.path = ""
		k.fault.Store(new(err.Error()))
		k.log.Warn("state file is damaged and cannot be set aside: going on without one", "cause", errors.Join(cause, err).Error())
		return
	}
	k.log.Warn("state file is damaged and was set aside: "+outcome, "moved_to", aside, "cause", cause.Error())
}

// Keep restores a front, and saves it from now on. Its name is the one in its workers.
func (k *Keeper) Keep(name string, section Section, order Order) {
	k.sections[order][name] = section
	saved, ok := k.saved[name]
	if !ok {
		saved = json.RawMessage(emptySection)
	}
	if err := section.Restore(saved, k.starts[name]); err != nil {
		k.damage = errors.Join(k.damage, fmt.Errorf("section %q: %w", name, err))
		return
	}
	delete(k.starts, name)
}

// Start begins saving.
func (k *Keeper) Start() {
	if k.damage != nil {
		k.setAside(k.damage, "going on with the parts that are whole")
	}
	for _, unclaimed := range k.starts { // their front no longer runs, or has lost its section
		for _, saved := range unclaimed {
			saved.Start.Report(admission.Event{Phase: admission.Gone})
		}
	}
	k.saved, k.starts = nil, nil
	if k.path == "" {
		return
	}
	k.core.MarkUnsaved() // so that a path that cannot be written shows at once
	k.running.Go(func() {
		k.run()
		_ = k.save() // it has been logged
	})
}

// Close saves a last time, and leaves the file to the next proxy. Call it when the fronts have
// stopped serving, before they are closed.
func (k *Keeper) Close() {
	k.close()
	k.running.Wait()
	k.journal.close()
	k.lock.release()
}

// Fault says why the state is not being saved, or is "".
func (k *Keeper) Fault() string { return *k.fault.Load() }

// Flush returns once all that has happened so far is in the file, if one was asked for. Call it after Start.
func (k *Keeper) Flush(ctx context.Context) error {
	if k.path == "" {
		if fault := k.Fault(); fault != "" {
			return errors.New(fault)
		}
		return nil
	}
	ctx, cancel := context.WithTimeout(ctx, flushWait)
	defer cancel()
	for flushes, saved := k.flushes, make(chan error, 1); ; {
		select {
		case flushes <- saved:
			flushes = nil
		case err := <-saved:
			return err
		case <-ctx.Done():
			return fmt.Errorf("%s was not written within %v", k.path, flushWait)
		}
	}
}

func (k *Keeper) run() {
	unsaved, next := k.core.Unsaved(), time.NewTimer(refreshEvery)
	for {
		flushed := make(chan error, 1)
		select {
		case <-unsaved:
		case flushed = <-k.flushes:
		case <-next.C:
			if unsaved == nil { // the pause is over
				unsaved = k.core.Unsaved()
				next.Reset(refreshEvery)
				continue
			}
		case <-k.closed.Done():
			return
		}
		began := time.Now()
		err := k.save()
		flushed <- err
		pause := max(minPause, pauseFactor*time.Since(began))
		if err != nil {
			pause = retryPause
			k.core.MarkUnsaved()
		}
		unsaved = nil
		next.Reset(min(pause, retryPause))
	}
}

func (k *Keeper) save() error {
	err := k.lock.hold()
	if err == nil {
		k.journal.turn()
		file := File{Sections: map[string]json.RawMessage{}}
		err = k.snapshot(BeforeCore, file.Sections)
		file.Workloads = k.core.Snapshots()
		if err = errors.Join(err, k.snapshot(AfterCore, file.Sections)); err == nil {
			err = write(k.path, file)
		}
	}
	if err == nil {
		k.journal.trim()
	}
	fault := ""
	if err != nil {
		fault = err.Error()
	}
	switch before := *k.fault.Swap(&fault); {
	case before == "" && fault != "":
		k.log.Warn("cannot write the state file: going on, and trying again", "cause", fault)
	case before != "" && fault == "":
		k.log.Info("state file written again")
	}
	return err
}

func (k *Keeper) snapshot(order Order, into map[string]json.RawMessage) error {
	for name, section := range k.sections[order] {
		saved, err := section.Snapshot()
		if err != nil {
			return fmt.Errorf("section %q: %w", name, err)
		}
		if string(saved) != emptySection {
			into[name] = saved
		}
	}
	return nil
}
