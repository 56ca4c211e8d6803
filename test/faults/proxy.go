package faults

import (
	"fmt"
	"math/rand/v2"
	"os"
	"path/filepath"
	"sync/atomic"
	"syscall"
	"testing"
	"time"

	"github.com/rmproxy/rmproxy/test/await"
	"github.com/rmproxy/rmproxy/test/rmproxy"
)

const (
	// Workers is the size of the job. It is also the cap, so one leaked place starves it.
	Workers = 4
	// Patience bounds each wait once the faults have stopped.
	Patience = 2 * time.Minute

	// Frequent collections keep rmproxy_heap_live_bytes current.
	collectOften = "GOGC=25"
	// An idle connection or two may stay, and caches that are bounded by count fill slowly.
	spareGoroutines = 4
	spareHeap       = 1.5 * (1 << 20)
)

var usual = fmt.Sprintf(`limiter.max_live = %d
limiter.max_wait = "2s"
breaker = { failures = 3, window = "10s", cooldown = "1s", max_cooldown = "2s", stable_after = "3s" }
`, Workers)

// reloads are added to the usual configuration.
var reloads = []string{
	"limiter.rate = 1\nlimiter.burst = 1\nlimiter.max_queue = 1",
	"limiter.max_starting = 1\ndedupe.enabled = false",
	`mode = "observe"`,
	"[[policy]]\nworkload = '*'\nbreaker.park = false",
	"limiter.brust = 1",
}

// Proxy is the real binary under a supervisor.
type Proxy struct {
	*rmproxy.Supervised

	tb testing.TB
	// life is odd from just before a kill until the next process is ready.
	life             atomic.Int64
	goroutines, heap float64
}

// StartProxy runs a proxy with the given table for its front.
func StartProxy(tb testing.TB, front string) *Proxy {
	tb.Helper()
	p := &Proxy{Supervised: rmproxy.Supervise(tb, rmproxy.Binary(tb), front), tb: tb}
	p.Configure(tb, usual)
	p.Restart(tb, collectOften)
	return p
}

func (p *Proxy) faults(random *rand.Rand) []Fault {
	return []Fault{
		{Name: "the proxy is killed", Fatal: true, Begin: p.kill},
		{Name: "the proxy is killed on a full disk", Fatal: true, Begin: func() func() {
			p.FillDisk(p.tb)
			return func() { p.kill()() } // It comes back to a stale state file.
		}},
		{Name: "the disk is full", Begin: func() func() { return p.FillDisk(p.tb) }},
		{Name: "the configuration is reloaded", Begin: func() func() {
			p.reload(usual + reloads[random.IntN(len(reloads))])
			return func() { p.reload(usual) }
		}},
	}
}

func (p *Proxy) kill() (restart func()) {
	p.life.Add(1)
	p.Crash()
	return func() {
		p.Restart(p.tb, collectOften)
		p.life.Add(1)
	}
}

func (p *Proxy) reload(config string) {
	p.Configure(p.tb, config)
	p.Signal(syscall.SIGHUP)
}

// NoteSize measures a proxy that has worked without faults. Scrapes have buffers of their
// own, so it goes by the last of a few.
func (p *Proxy) NoteSize() {
	for range 5 {
		p.goroutines, p.heap = p.size()
	}
}

func (p *Proxy) size() (goroutines, heap float64) {
	goroutines, heap = p.Metric(p.tb, "rmproxy_goroutines"), p.Metric(p.tb, "rmproxy_heap_live_bytes")
	if goroutines <= 0 || heap <= 0 {
		p.tb.Fatalf("the proxy reports %v goroutines and a heap of %v", goroutines, heap)
	}
	return goroutines, heap
}

// WantUnscathed checks that the proxy returns to the size that NoteSize saw, and to health.
func (p *Proxy) WantUnscathed() {
	var goroutines, heap float64
	if !await.Within(Patience, func() bool {
		time.Sleep(2 * time.Second) // A scrape is costly.
		goroutines, heap = p.size()
		return goroutines <= p.goroutines+spareGoroutines && heap <= p.heap+spareHeap
	}) {
		p.tb.Error("the proxy has grown")
	}
	p.tb.Logf("measured: %.0f goroutines and %.2f MiB of heap before the faults, %.0f and %.2f after",
		p.goroutines, p.heap/(1<<20), goroutines, heap/(1<<20))

	for _, gauge := range []string{"rmproxy_state_file_healthy", "rmproxy_config_last_reload_successful"} {
		await.For(p.tb, gauge, Patience, func() bool { return p.Metric(p.tb, gauge) == 1 })
	}
	if damaged, _ := filepath.Glob(p.StateFile + ".damaged-*"); len(damaged) > 0 {
		p.tb.Errorf("a fault damaged the state file: %q", damaged)
	}
	var files []os.DirEntry
	if !await.Within(10*time.Second, func() bool {
		files, _ = os.ReadDir(filepath.Dir(p.StateFile))
		return len(files) == 2
	}) {
		p.tb.Errorf("the state's directory holds %v, want only that file and its lock", files)
	}
}
