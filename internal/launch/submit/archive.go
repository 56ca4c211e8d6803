package submit

import (
	"archive/tar"
	"bytes"
	"compress/gzip"
	"crypto/sha256"
	"debug/elf"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/google/renameio/v2"

	"github.com/rmproxy/rmproxy/deploy/yarn"
	"github.com/rmproxy/rmproxy/internal/admin/owner"
	"github.com/rmproxy/rmproxy/internal/config"
)

const binaryFile = "bin/rmproxy"

// contents are files by their names.
type contents map[string][]byte

// Pack writes the archive into the working directory, for a job that is given its settings by hand.
func Pack(options Options) error {
	text, err := options.configText()
	if err != nil {
		return err
	}
	files, err := options.gather(text)
	if err != nil {
		return err
	}
	return files.writeArchive(yarn.Name)
}

func (o Options) configText() (string, error) {
	if o.Config == "" {
		return "", nil
	}
	text, err := config.Read(o.Config)
	if err != nil {
		return "", fmt.Errorf("read configuration: %w", err)
	}
	return text, nil
}

// gather finds a mistake here, where that is cheaper than in a container's log.
func (o Options) gather(configText string) (contents, error) {
	cfg, err := config.Parse(o.Config, []byte(configText))
	switch {
	case err != nil:
		return nil, err
	case len(cfg.YARN.Scheduler) == 0:
		return nil, fmt.Errorf(`%s: want a yarn.scheduler listener, such as: yarn.scheduler = [{ upstream = "rm1:8030" }]`, o.Config)
	case cfg.ServesKubernetes():
		return nil, fmt.Errorf("%s: remove the [kubernetes] table, which would start that front in the container", o.Config)
	}
	private := cfg.Private()
	if slices.ContainsFunc(slices.Concat(private.YARN.Scheduler, private.YARN.REST, []config.Route{{Listen: private.Admin.Listen}}),
		func(route config.Route) bool { return !strings.HasSuffix(route.Listen, ":0") }) {
		o.warn(o.Config + " sets a port, so two masters cannot share a node: leave listen out")
	}

	files := contents{yarn.ConfigFile: []byte(configText)}
	if files[binaryFile], err = o.readBinary(); err != nil {
		return nil, err
	}
	scripts, _ := fs.Glob(yarn.Scripts, "*")
	for _, name := range scripts {
		files["bin/"+name], _ = yarn.Scripts.ReadFile(name)
	}
	if files[yarn.OwnerFile], err = owner.PublicKey(); err != nil {
		o.warn("you can reach the job's proxy only on its node, since you have no key: " + err.Error())
	}
	return files, nil
}

func (o Options) readBinary() (binary []byte, err error) {
	path := o.Binary
	if path == "" {
		if path, err = os.Executable(); err != nil {
			return nil, err
		}
	}
	if binary, err = os.ReadFile(path); err != nil {
		return nil, fmt.Errorf("--binary: %w", err)
	}
	if _, err := elf.NewFile(bytes.NewReader(binary)); err != nil {
		return nil, fmt.Errorf("%s is no program for Linux: name an rmproxy for the nodes with --binary", path)
	}
	return binary, nil
}

// needsLibc reports whether the binary is linked dynamically.
func (c contents) needsLibc() bool {
	program, err := elf.NewFile(bytes.NewReader(c[binaryFile]))
	return err == nil && program.Section(".interp") != nil
}

func (c contents) digest() string {
	hash := sha256.New()
	for _, name := range slices.Sorted(maps.Keys(c)) {
		fmt.Fprintf(hash, "%q %d\n", name, len(c[name]))
		hash.Write(c[name])
	}
	return fmt.Sprintf("%.12x", hash.Sum(nil))
}

func (c contents) writeArchive(path string) error {
	file, err := renameio.NewPendingFile(path, renameio.WithTempDir(filepath.Dir(path)), renameio.WithPermissions(0o644))
	if err != nil {
		return err
	}
	defer func() { _ = file.Cleanup() }()
	if err := c.writeTo(file); err != nil {
		return err
	}
	return file.CloseAtomicallyReplace()
}

func (c contents) writeTo(w io.Writer) error {
	zipped, _ := gzip.NewWriterLevel(w, gzip.BestSpeed) // the level is valid
	archive := tar.NewWriter(zipped)
	for _, name := range slices.Sorted(maps.Keys(c)) {
		header := &tar.Header{Name: name, Size: int64(len(c[name])), Mode: 0o644, ModTime: time.Now().Add(-time.Hour)}
		if strings.HasPrefix(name, "bin/") {
			header.Mode = 0o755
		}
		if err := archive.WriteHeader(header); err != nil {
			return err
		}
		if _, err := archive.Write(c[name]); err != nil {
			return err
		}
	}
	return errors.Join(archive.Close(), zipped.Close())
}

// cached returns the directory that has this name in the user's cache, and has fill make it if
// it is not there. It is never changed afterwards: YARN refuses a file whose time has changed.
func cached(name string, fill func(draft string) error) (string, error) {
	root, err := os.UserCacheDir()
	if err != nil {
		return "", fmt.Errorf("set XDG_CACHE_HOME to a directory for the archive: %w", err)
	}
	dir := filepath.Join(root, "rmproxy", "submit", name)
	if strings.ContainsAny(dir, " ,;:#%?*[]{}$") {
		return "", fmt.Errorf("job managers cannot take the path %q: set XDG_CACHE_HOME to a plainer one", dir)
	}
	if exists(dir) {
		return dir, nil
	}
	if err := os.MkdirAll(filepath.Dir(dir), 0o700); err != nil {
		return "", fmt.Errorf("set XDG_CACHE_HOME to a directory for the archive: %w", err)
	}
	draft, err := os.MkdirTemp(filepath.Dir(dir), ".draft-")
	if err != nil {
		return "", err
	}
	defer os.RemoveAll(draft)
	if err := fill(draft); err != nil {
		return "", err
	}
	if err := os.Rename(draft, dir); err != nil && !exists(dir) { // another submit may have been first
		return "", err
	}
	return dir, nil
}

func exists(path string) bool {
	_, err := os.Stat(path)
	return err == nil
}
