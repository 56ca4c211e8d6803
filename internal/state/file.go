// Package state keeps cool-downs, budgets, pauses and starts in a file across restarts.
// The file holds no token and nothing of a pod's spec.
package state

import (
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"regexp"
	"time"

	jsonv2 "github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"
	jsonv1 "github.com/go-json-experiment/json/v1" // encoding/json, with the option "embed"
	"github.com/google/renameio/v2"

	"github.com/rmproxy/rmproxy/internal/admission"
)

const (
	// format is raised when a release would misread the files of the one before. Each
	// earlier format must then still be read; testdata has a file of each.
	format = 1
	// maxFileBytes is room for some 350,000 workers. They take more memory than their file does, which is
	// read and written in a stream: so a process can open what one with as much memory has stored.
	maxFileBytes = 128 << 20
)

// A File is the contents of the state file.
type File struct {
	Format    int                  `json:"format"`
	SavedAt   time.Time            `json:"saved_at"`
	Workloads []admission.Snapshot `json:"workloads"`
	// Sections follow the other members, each under the name of its front.
	Sections map[string]json.RawMessage `json:",embed"` //nolint:staticcheck // an option of the JSON library that reads it
}

// errDamaged is wrapped by the errors that are about a file's contents.
var errDamaged = errors.New("not a state file of this release")

// checkRegular keeps off /dev/null, which would pass for a damaged file and be renamed, and off a
// pipe, which would never open.
func checkRegular(path string) error {
	if info, err := os.Stat(path); err == nil && !info.Mode().IsRegular() {
		return fmt.Errorf("%s is not a regular file", path)
	}
	return nil
}

func openRegular(path string) (*os.File, error) {
	if err := checkRegular(path); err != nil {
		return nil, err
	}
	return os.Open(path)
}

// read returns an empty File if there is none.
func read(path string) (File, error) {
	f, err := openRegular(path)
	if errors.Is(err, fs.ErrNotExist) {
		return File{}, nil
	}
	if err != nil {
		return File{}, err
	}
	defer f.Close()
	if info, err := f.Stat(); err == nil && info.Size() > maxFileBytes {
		return File{}, fmt.Errorf("%w: its %d bytes are over the limit of %d", errDamaged, info.Size(), maxFileBytes)
	}
	var file File
	// For the errors of encoding/json the library would first read all into memory.
	err = jsonv2.UnmarshalRead(f, &file, jsonv1.DefaultOptionsV1(), jsonv1.ReportErrorsWithLegacySemantics(false))
	if _, unreadable := errors.AsType[*fs.PathError](err); unreadable {
		return File{}, err
	}
	if err != nil {
		return File{}, fmt.Errorf("%w: %w", errDamaged, err)
	}
	if file.Format != format {
		return File{}, fmt.Errorf("%w: its format is %d, want %d", errDamaged, file.Format, format)
	}
	return file, nil
}

// write replaces the file in one step, so that a crash leaves the old one or the new.
func write(path string, file File) error {
	file.Format, file.SavedAt = format, time.Now().UTC().Truncate(time.Millisecond)
	draft, err := renameio.NewPendingFile(path, renameio.WithPermissions(0o600), renameio.WithExistingPermissions(), renameio.WithTempDir(filepath.Dir(path)))
	if err != nil {
		return err
	}
	defer draft.Cleanup() //nolint:errcheck // the next start removes it
	// An encoder writes as it goes, where Marshal would hold a large state several times over.
	if err := jsonv2.MarshalEncode(jsontext.NewEncoder(draft, jsonv1.DefaultOptionsV1()), file); err != nil {
		return err
	}
	return draft.CloseAtomicallyReplace()
}

// removeDrafts removes the temporary files that a kill in mid-write has left. They are
// named as renameio does it: a dot, the file's name and a number.
func removeDrafts(path string) {
	draft := regexp.MustCompile(`^\.` + regexp.QuoteMeta(filepath.Base(path)) + `\d{10,}$`)
	entries, _ := os.ReadDir(filepath.Dir(path)) // a write will tell what is wrong
	for _, entry := range entries {
		if draft.MatchString(entry.Name()) {
			_ = os.Remove(filepath.Join(filepath.Dir(path), entry.Name()))
		}
	}
}
