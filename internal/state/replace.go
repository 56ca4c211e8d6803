package state

import "os"

// Replace puts the contents of another host's file at a path that no keeper has open. With nil it leaves none.
func Replace(path string, contents []byte) error {
	newJournal(path).discard()
	if contents == nil {
		return os.RemoveAll(path)
	}
	return os.WriteFile(path, contents, 0o600)
}
