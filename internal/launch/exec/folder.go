package exec

import (
	"os"
	"path/filepath"
	"strings"
	"syscall"

	"golang.org/x/sys/unix"
)

const folderPrefix, kubeconfigName = "rmproxy-exec-", "kubeconfig"

// makeFolder returns a private one for this run, which is locked for as long as it is open.
func makeFolder() (*os.File, error) {
	removeAbandonedFolders()
	path, err := os.MkdirTemp("", folderPrefix)
	if err != nil {
		return nil, err
	}
	folder, err := os.Open(path)
	if err == nil {
		_ = unix.Flock(int(folder.Fd()), unix.LOCK_EX) // where it fails, so does that of one who would remove it
	}
	return folder, err
}

// removeAbandonedFolders removes those of this user's proxies that were killed.
func removeAbandonedFolders() {
	entries, _ := os.ReadDir(os.TempDir())
	for _, entry := range entries {
		if entry.IsDir() && strings.HasPrefix(entry.Name(), folderPrefix) {
			removeIfAbandoned(filepath.Join(os.TempDir(), entry.Name()))
		}
	}
}

func removeIfAbandoned(path string) {
	folder, err := os.OpenFile(path, os.O_RDONLY|unix.O_DIRECTORY|unix.O_NOFOLLOW, 0)
	if err != nil {
		return
	}
	defer folder.Close()
	var info syscall.Stat_t
	if syscall.Fstat(int(folder.Fd()), &info) != nil || int(info.Uid) != os.Geteuid() {
		return
	}
	// One with no file may be about to be locked.
	if _, err := os.Lstat(filepath.Join(path, kubeconfigName)); err == nil && unix.Flock(int(folder.Fd()), unix.LOCK_EX|unix.LOCK_NB) == nil {
		_ = os.RemoveAll(path)
	}
}
