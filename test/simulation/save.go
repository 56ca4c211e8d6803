package simulation

import (
	"bytes"
	"os"
	"path/filepath"
	"testing/synctest"
	"time"
)

const (
	journalFile = stateFile + ".journal"
	// A save sets the journal aside, writes a draft, puts that in the state file's place, and removes what it set aside.
	asideFile, draftFile = journalFile + "-old", "." + stateFile + "1234567890"
)

// killInSave kills the proxy in its next save, if that comes soon. A save takes no fake time, so its last
// steps are undone: the removal, and if inDraft is set, the replacement and the second half of the draft.
func (w *world) killInSave(inDraft bool) bool {
	synctest.Wait()
	dir := w.stateDir(w.lives)
	// An open file keeps the journal's last notes, which may come in the instant of the save.
	journal, err := os.OpenFile(filepath.Join(dir, journalFile), os.O_RDONLY|os.O_CREATE, 0o600)
	must(err)
	defer journal.Close()
	old, err := os.Open(filepath.Join(dir, stateFile))
	must(err)
	defer old.Close()
	for began := w.now(); isAt(old, dir); synctest.Wait() {
		if w.now()-began > 2*savedWithin {
			return false
		}
		time.Sleep(time.Millisecond)
	}
	w.hit(killInSave, "")
	w.killProxy(func(dir string) {
		must(os.WriteFile(filepath.Join(dir, asideFile), readAll(journal), 0o600))
		if inDraft {
			saved, err := os.ReadFile(filepath.Join(dir, stateFile))
			must(err)
			must(os.WriteFile(filepath.Join(dir, draftFile), saved[:len(saved)/2], 0o600))
			must(os.WriteFile(filepath.Join(dir, stateFile), readAll(old), 0o600))
		}
	})
	return true
}

// isAt says that the file is still the directory's state file.
func isAt(f *os.File, dir string) bool {
	was, err := f.Stat()
	must(err)
	is, err := os.Stat(filepath.Join(dir, stateFile))
	must(err)
	return os.SameFile(was, is)
}

func readAll(f *os.File) []byte {
	var all bytes.Buffer
	_, err := all.ReadFrom(f)
	must(err)
	return all.Bytes()
}
