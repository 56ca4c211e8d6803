package state

import (
	"bufio"
	"encoding/json"
	"io"
	"os"
	"sync"
	"sync/atomic"
	"time"

	"github.com/rmproxy/rmproxy/internal/admission"
)

const (
	maxQueuedNotes = 4096
	// maxJournalBytes is reached only while the state file cannot be written. A sidecar can restore two such
	// journals on top of all the workers that it follows.
	maxJournalBytes = 4 << 20
	// noteWait is the most that a disk may delay a create. Once one has waited in vain, others do not wait.
	noteWait = 500 * time.Millisecond
)

// A journal has the starts that are newer than the state file, one to a line. It is not synced,
// since it need only outlast the process. A note that cannot be written is left to the next save.
type journal struct {
	// Notes go to path. A save moves that to covered before its snapshot, and removes it afterwards.
	path, covered string
	queue         chan *queuedNote
	stalled       atomic.Bool

	mu    sync.Mutex
	file  *os.File
	bytes int64
}

type queuedNote struct {
	admission.Note
	written chan struct{}
}

func newJournal(statePath string) *journal {
	return &journal{path: statePath + ".journal", covered: statePath + ".journal-old", queue: make(chan *queuedNote, maxQueuedNotes)}
}

// read passes over a line that was cut short.
func (j *journal) read() (notes []admission.Note) {
	for _, path := range []string{j.covered, j.path} {
		f, err := openRegular(path)
		if err != nil {
			continue
		}
		lines := bufio.NewScanner(io.LimitReader(f, maxJournalBytes))
		for lines.Buffer(nil, maxJournalBytes); lines.Scan(); {
			var note admission.Note
			if json.Unmarshal(lines.Bytes(), &note) == nil {
				notes = append(notes, note)
			}
		}
		_ = f.Close()
	}
	return notes
}

// note implements admission.Journal.
func (j *journal) note(note admission.Note) (await func()) {
	written := make(chan struct{})
	select {
	case j.queue <- &queuedNote{note, written}:
	default:
		return nil
	}
	return func() {
		if j.stalled.Load() {
			return
		}
		select {
		case <-written:
		case <-time.After(noteWait):
			j.stalled.Store(true)
		}
	}
}

func (j *journal) run(stop <-chan struct{}) {
	for {
		select {
		case queued := <-j.queue:
			j.write(queued.Note)
			j.stalled.Store(false)
			close(queued.written)
		case <-stop:
			j.stalled.Store(true)
			return
		}
	}
}

func (j *journal) write(note admission.Note) {
	line, err := json.Marshal(note)
	j.mu.Lock()
	defer j.mu.Unlock()
	if err == nil && j.file == nil {
		if j.file, err = os.OpenFile(j.path, os.O_WRONLY|os.O_CREATE|os.O_APPEND, 0o600); err == nil {
			j.bytes, err = j.file.Seek(0, io.SeekEnd) // an earlier process may have begun it
		}
	}
	if err == nil && j.bytes+int64(len(line)) < maxJournalBytes {
		n, _ := j.file.Write(append([]byte("\n"), line...)) // the line before may have been cut short
		j.bytes += int64(n)
	}
}

// turn sets the notes so far aside, unless earlier ones still wait for a save.
func (j *journal) turn() {
	if _, err := os.Lstat(j.covered); err == nil {
		return
	}
	if os.Rename(j.path, j.covered) == nil {
		j.close()
	}
}

// trim follows a save that began after turn.
func (j *journal) trim() { _ = os.Remove(j.covered) }

func (j *journal) discard() {
	j.trim()
	_ = os.Remove(j.path)
}

func (j *journal) close() {
	j.mu.Lock()
	defer j.mu.Unlock()
	_ = j.file.Close() // there may be none
	j.file, j.bytes = nil, 0
}
