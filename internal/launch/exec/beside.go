package exec

import (
	"context"
	"crypto/ed25519"
	"encoding/json"
	"fmt"
	"io"
	"log/slog"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"syscall"
	"time"

	"github.com/google/renameio/v2"
	"github.com/prometheus/procfs"

	archive "github.com/rmproxy/rmproxy/deploy/yarn"
	"github.com/rmproxy/rmproxy/internal/admin/owner"
	"github.com/rmproxy/rmproxy/internal/config"
	"github.com/rmproxy/rmproxy/internal/inject"
	"github.com/rmproxy/rmproxy/internal/launch/quote"
	"github.com/rmproxy/rmproxy/internal/server"
)

// These files are in the container's directory, which is the working one. deploy/yarn/keep knows the first.
const (
	addressesFile = "rmproxy-addresses.json"
	stateFile     = "rmproxy-state.json"
)

// A NodeManager waits a second for a container's cgroup to empty.
const lookEvery = 100 * time.Millisecond

var containerID = regexp.MustCompile(`^container_(?:e\d+_)?(\d+_\d+)_\d+_\d+$`)

// A Master is the process of a YARN application master, which is not the proxy's child.
type Master struct {
	PID int
	// Args are Java and its arguments.
	Args []string
	// Archive is the directory into which YARN has unpacked the proxy's archive.
	Archive string
}

// Beside serves until the master ends. Once it listens it writes to script, and closes, the shell
// commands that give the master its variables and arguments. Run again, it takes the same ports.
func Beside(master Master, script io.WriteCloser, log *slog.Logger) error {
	process, err := os.FindProcess(master.PID)
	if err != nil {
		return err
	}
	cfg, err := config.Load(filepath.Join(master.Archive, archive.ConfigFile))
	if err != nil {
		return err
	}
	options := server.Options{Profile: profile(master.Args), RemoteOwner: remoteOwner(master.Archive), NotesIn: server.SharedMemory, Log: log}
	var variables []string
	if liftsSparkLimit(cfg, master.Args) {
		variables = append(variables, sparkVariable(new(exec.Cmd)))
		options.EndDriver = func(context.Context, string) error { endDriver(process); return nil }
	}
	s, err := server.Start(cfg.Private().Overruled(resume), options)
	if err != nil {
		return err
	}
	defer s.Close()
	log.Info("serving beside the master", "pid", os.Getpid(), "master", master.PID)
	addresses, _ := json.Marshal(s.Endpoints()) // strings always marshal
	if err := renameio.WriteFile(addressesFile, addresses, 0o600); err != nil {
		log.Warn("the proxy will not be started again if it dies", "cause", err.Error())
	}

	args, shipping := unship(filepath.Base(master.Archive), master.Args, log)
	variables = slices.Concat(variables, shipping, inject.PastWebProxy(os.Environ()), environment(s.Endpoints()))
	if _, err := fmt.Fprintf(script, "export %s\nset -- %s\n", quote.Words(variables...), quote.Words(args...)); err != nil {
		return err
	}
	_ = script.Close() // the wrapper reads to the end

	warnIfUnused := func(message string) {
		if !s.Used() {
			log.Warn(message, "environment", environment(s.Endpoints()))
		}
	}
	overdue := time.AfterFunc(patience, func() {
		warnIfUnused("the command has not connected to the proxy: it is unguarded unless its settings use these addresses")
	})
	defer overdue.Stop()
	for runs(process) {
		time.Sleep(lookEvery)
	}
	s.MastersEnded()
	warnIfUnused("the command ended and never connected to the proxy: check that its settings use these addresses")
	for _, w := range s.Workloads() {
		log.Info("summary", "workload", w.Name, "status", w)
	}
	return nil
}

// resume takes up the addresses and the state of a proxy that has died in this container.
func resume(cfg *config.Config) {
	if cfg.State.File == "" {
		cfg.State.File = stateFile
	}
	var earlier server.Endpoints
	if text, err := os.ReadFile(addressesFile); err != nil || json.Unmarshal(text, &earlier) != nil {
		return
	}
	cfg.YARN.Scheduler = slices.Clone(cfg.YARN.Scheduler)
	for i := range min(len(earlier.Schedulers), len(cfg.YARN.Scheduler)) {
		cfg.YARN.Scheduler[i].Listen = earlier.Schedulers[i]
	}
}

// remoteOwner is nil outside a container, and for an archive that was packed without a key.
func remoteOwner(dir string) *server.RemoteOwner {
	key, _ := os.ReadFile(filepath.Join(dir, archive.OwnerFile))
	node, id := os.Getenv("NM_HOST"), containerID.FindStringSubmatch(os.Getenv("CONTAINER_ID"))
	if len(key) != ed25519.PublicKeySize || node == "" || id == nil {
		return nil
	}
	return &server.RemoteOwner{Place: owner.Place{Node: node, Application: "application_" + id[1]}, Key: key}
}

// runs is false for a zombie too, which stays one where the first process reaps no orphans.
func runs(process *os.Process) bool {
	if process.Signal(syscall.Signal(0)) != nil {
		return false
	}
	entry, err := procfs.NewProc(process.Pid)
	if err != nil {
		return true
	}
	stat, err := entry.Stat()
	return err != nil || stat.State != "Z"
}
