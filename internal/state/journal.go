package state

import (
	"bufio"
	"bytes"
	"encoding/json"
	"io"
	"os"
	"sync"

	jsonv2 "github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"

	"github.com/rmproxy/rmproxy/internal/admission"
)

// maxJournalBytes is reached only while the state file cannot be written. A sidecar can restore two such
// journals on top of all the workers that it follows.
const maxJournalBytes = 4 << 20

// A journal has the starts that are newer than the state file, one to a line. It is not synced,
// since it need only outlast the process. A note that cannot be written is left to the next save.
type journal struct {
	// Notes go to path. A save moves that to covered before its snapshot, and removes it afterwards.
	path, covered string

	mu      sync.Mutex
	file    *os.File
	bytes   int64
	scratch [16 << 10]byte
}

func newJournal(statePath string) *journal {
	return &journal{path: statePath + ".journal", covered: statePath + ".journal-old"}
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

func (j *journal) write(notes []admission.Note) {
	j.mu.Lock()
	defer j.mu.Unlock()
	lines := bytes.NewBuffer(j.scratch[:0])
	for i := range notes {
		lines.WriteByte('\n') // first, since the line before may have been cut short
		_ = jsonv2.MarshalWrite(lines, &notes[i], jsontext.AllowInvalidUTF8(true))
	}
	var err error
	if j.file == nil {
		if j.file, err = os.OpenFile(j.path, os.O_WRONLY|os.O_CREATE|os.O_APPEND, 0o600); err == nil {
			j.bytes, err = j.file.Seek(0, io.SeekEnd) // an earlier process may have begun it
		}
	}
	if err == nil && j.bytes+int64(lines.Len()) <= maxJournalBytes {
		n, _ := j.file.Write(lines.Bytes())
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
