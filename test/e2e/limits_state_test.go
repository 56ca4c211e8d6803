package e2e

import (
	"bytes"
	"errors"
	"fmt"
	"math"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/rmproxy/rmproxy/test/await"
)

const (
	stateFileLimit, journalLimit = 128 * mib, 4 * mib
	sidecarWorkers               = 32_768
	savedEach                    = 1000
)

// longName is as long as the name of a node can be.
var longName = strings.Repeat("x", 245)

func savedWorker(workload, domain string, n int) string {
	const at = `"2026-01-01T00:00:00.123456789Z"`
	return fmt.Sprintf(`{"worker":{"front":"kubernetes","scope":"limits/app=%s","id":%q},"node":"n%d.%s",`+
		`"admitted_at":`+at+`,"placed_since":`+at+`,"running_since":`+at+`,"trial":{"variant":"5d41402abc4b2a76b9719d911017c592","started":true}}`,
		workload, scriptedUID(workload, n), n, domain)
}

// saveState writes a file with as many workloads as fit, and pads it to that size.
func (r *scriptedRig) saveState(t *testing.T, size int) (workers int) {
	t.Helper()
	return r.saveWorkers(t, size, math.MaxInt, "nodes.cluster.invalid")
}

func (r *scriptedRig) saveWorkers(t *testing.T, size, most int, domain string) (workers int) {
	t.Helper()
	r.api.podsOf = func(workload string) int { return savedEach * strings.Count(workload, "saved") }
	file := []byte(`{"format":1,"workloads":[`)
	for w := 0; workers+savedEach <= most; w++ {
		name, starts := fmt.Sprint("saved-", w), make([]string, savedEach)
		for n := range starts {
			starts[n] = savedWorker(name, domain, n)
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

// fillJournals notes the starts of further workloads, and returns their number.
func (r *scriptedRig) fillJournals(t *testing.T) (notes int) {
	t.Helper()
	for _, suffix := range []string{".journal-old", ".journal"} {
		var journal []byte
		for ; ; notes++ {
			name, n := fmt.Sprint("saved-late-", notes/savedEach), notes%savedEach
			note := fmt.Sprintf("\n"+`{"workload":"limits/%s","profile":"generic","number":%d,"start":%s}`, name, n+1, savedWorker(name, "invalid", n))
			if len(journal)+len(note) > journalLimit {
				break
			}
			journal = append(journal, note...)
		}
		if err := os.WriteFile(r.proxy.StateFile+suffix, journal, 0o600); err != nil {
			t.Fatal(err)
		}
	}
	return notes
}

// wantRoomForFiles is for a sidecar, whose file is in memory too, and twice while it is replaced.
func (r *scriptedRig) wantRoomForFiles(t *testing.T, more uint64) {
	t.Helper()
	file, err := os.Stat(r.proxy.StateFile)
	if err != nil {
		t.Fatal(err)
	}
	all := r.proxy.PeakMemory(t) - r.proxy.FileMemory(t) + 2*uint64(file.Size()) + more
	if t.Logf("measured: %d MiB with its files, of which the state file has %d", all/mib, file.Size()/mib); all > memoryCap {
		t.Errorf("want at most %d MiB", memoryCap/mib)
	}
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
	t.Run("the most that a sidecar writes", func(t *testing.T) {
		long(t)
		const creates = 3000
		r := newScriptedRig(t)
		workers := r.saveWorkers(t, 20*mib, sidecarWorkers, longName)
		startAsSidecar(t, r.proxy, unpaced)
		answers := newCensus("201 ")
		atOnce(creates, 8, func(int) { answers.add(t, r.send(t.Context(), r.http1, scriptedPods, podJSON("job", "", ""))) })
		awaitLogged(t, r.proxy.Proxy, 1, "too many workers: new ones start, but their failures are not seen")
		r.proxy.Stop(t)
		if file, _ := os.ReadFile(r.proxy.StateFile); bytes.Count(file, []byte(`"admitted_at"`)) != sidecarWorkers {
			t.Errorf("%d workers are stored, want %d", bytes.Count(file, []byte(`"admitted_at"`)), sidecarWorkers)
		}
		workers += r.fillJournals(t)
		startAsSidecar(t, r.proxy, "")
		r.wantSavedAgain(t, workers)
		r.wantRoomForFiles(t, 2*journalLimit)
	})

	t.Run("the most that a sidecar opens", func(t *testing.T) {
		long(t)
		r := newScriptedRig(t)
		workers := r.saveState(t, 24*mib)
		startAsSidecar(t, r.proxy, "")
		r.wantSavedAgain(t, workers)
		r.wantRoomForFiles(t, 0)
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
}
