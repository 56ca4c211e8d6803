package e2e

import (
	"bytes"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/rmproxy/rmproxy/test/await"
)

const (
	stateFileLimit, journalLimit = 128 * mib, 16 * mib
	savedEach                    = 1000
)

func savedWorker(workload string, n int) string {
	const at = `"2026-01-01T00:00:00.123456789Z"`
	return fmt.Sprintf(`{"worker":{"front":"kubernetes","scope":"limits/app=%s","id":%q},"node":"node-%d.cluster.invalid",`+
		`"admitted_at":`+at+`,"placed_since":`+at+`,"running_since":`+at+`,"trial":{"variant":"5d41402abc4b2a76b9719d911017c592","started":true}}`,
		workload, scriptedUID(workload, n), n)
}

// saveState writes a file with as many workloads as fit, and pads it to that size.
func (r *scriptedRig) saveState(t *testing.T, size int) (workers int) {
	t.Helper()
	r.api.podsOf = func(workload string) int { return savedEach * strings.Count(workload, "saved") }
	file := []byte(`{"format":1,"workloads":[`)
	for w := 0; ; w++ {
		name, starts := fmt.Sprint("saved-", w), make([]string, savedEach)
		for n := range starts {
			starts[n] = savedWorker(name, n)
		}
		workload := fmt.Sprintf(`%s{"name":"limits/%s","profile":"generic","breaker":{"state":"closed","started":%d},"starts":[%s]}`,
			","[:min(w, 1)], name, savedEach, strings.Join(starts, ","))
		if len(file)+len(workload)+len("]}") > size {
			break
		}
		file, workers = append(file, workload...), workers+savedEach
	}
	if err := errors.Join(os.MkdirAll(filepath.Dir(r.proxy.StateFile), 0o700), os.WriteFile(r.proxy.StateFile, padded(append(file, "]}"...), size), 0o600)); err != nil {
		t.Fatal(err)
	}
	return workers
}

// wantSavedAgain waits until a pod has been created, and a new file has it with all the old workers.
func (r *scriptedRig) wantSavedAgain(t *testing.T, workers int) {
	t.Helper()
	r.send(t.Context(), r.http1, scriptedPods, podJSON("bystander", "", "")).pod(t)
	var file []byte
	await.For(t, "a new state file", time.Minute, func() bool {
		time.Sleep(time.Second)
		file, _ = os.ReadFile(r.proxy.StateFile)
		return bytes.Contains(file, []byte("limits/bystander"))
	})
	if got := bytes.Count(file, []byte(`"running_since"`)); got != workers {
		t.Errorf("it has %d workers, want %d", got, workers)
	}
	t.Logf("measured: %d workers", workers)
}

func TestLimitsOfTheStateFile(t *testing.T) {
	// A sidecar's file is in memory too, and twice while it is replaced.
	t.Run("that fills a sidecar", func(t *testing.T) {
		long(t)
		const size = 24 * mib
		r := newScriptedRig(t)
		workers := r.saveState(t, size)
		startAsSidecar(t, r.proxy, "")
		r.wantSavedAgain(t, workers)
		if peak := r.proxy.PeakMemory(t) - r.proxy.FileMemory(t); peak+2*size > memoryCap {
			t.Errorf("the proxy's %d MiB leave no room for its files", peak/mib)
		}
	})

	t.Run("at the limit", func(t *testing.T) {
		long(t)
		r := newScriptedRig(t)
		workers := r.saveState(t, stateFileLimit)
		startInContainer(t, r.proxy, 1024*mib, "")
		r.wantSavedAgain(t, workers)
	})

	t.Run("past it", func(t *testing.T) {
		r := newScriptedRig(t)
		r.saveState(t, mib)
		if err := os.Truncate(r.proxy.StateFile, stateFileLimit+1); err != nil {
			t.Fatal(err)
		}
		startAsSidecar(t, r.proxy, "")
		if !strings.Contains(r.proxy.Log(), "over the limit of 134217728") {
			t.Error("the log does not name the limit")
		}
		r.wantSavedAgain(t, 0)
	})

	t.Run("with both journals full", func(t *testing.T) {
		long(t)
		r := newScriptedRig(t)
		r.saveState(t, kib)
		notes := 0
		for _, suffix := range []string{".journal-old", ".journal"} {
			var journal []byte
			for ; ; notes++ {
				name := fmt.Sprint("saved-", notes/savedEach)
				note := fmt.Sprintf("\n"+`{"workload":"limits/%s","profile":"generic","number":%d,"start":%s}`, name, notes%savedEach+1, savedWorker(name, notes%savedEach))
				if len(journal)+len(note) > journalLimit {
					break
				}
				journal = append(journal, note...)
			}
			if err := os.WriteFile(r.proxy.StateFile+suffix, journal, 0o600); err != nil {
				t.Fatal(err)
			}
		}
		startAsSidecar(t, r.proxy, "")
		r.wantSavedAgain(t, notes)
	})
}
