package suite

import (
	"os"
	"path/filepath"
	"testing"
)

// WriteFile makes the file's directory if need be, and replaces the file in one
// step, so that a running program never reads half of it.
func WriteFile(tb testing.TB, path, text string) {
	tb.Helper()
	err := os.MkdirAll(filepath.Dir(path), 0o700)
	if err == nil {
		err = os.WriteFile(path+".new", []byte(text), 0o600)
	}
	if err == nil {
		err = os.Rename(path+".new", path)
	}
	if err != nil {
		tb.Fatal(err)
	}
}

// TempFile returns the path of a new file that lasts until the test ends.
func TempFile(tb testing.TB, text string) string {
	tb.Helper()
	path := filepath.Join(tb.TempDir(), "file")
	WriteFile(tb, path, text)
	return path
}
