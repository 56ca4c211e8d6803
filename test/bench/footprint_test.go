package bench

import (
	"fmt"
	"os"
	"sync/atomic"
	"testing"
	"time"

	"github.com/rmproxy/rmproxy/test/await"
)

const (
	few, many = 1000, 10_000

	idleMemoryMiB, followingMemoryMiB = 30, 64
	// settling outlasts the quiet after which the proxy hands its spare memory back.
	settling = 15 * time.Second
)

func TestBinarySize(t *testing.T) {
	path, err := build("cmd/rmproxy", "-ldflags=-s -w")
	if err != nil {
		t.Fatal(err)
	}
	info, err := os.Stat(path)
	if err != nil {
		t.Fatal(err)
	}
	results.judge(t, "Stripped binary", fmt.Sprintf("%.1f MB", float64(info.Size())/1e6), "at most 35 MB", info.Size() <= 35e6)
}

func TestStart(t *testing.T) {
	url := serveTLS(t, newUpstream(newForms(t)))
	times := make([]time.Duration, 5**rounds)
	for i := range times {
		s := startSidecar(t, url, token, defaults)
		times[i] = s.readyIn
		s.Kill()
	}
	results.judge(t, "Start to ready", fmt.Sprintf("%.0f ms", median(times).Seconds()*1e3), "at most 100 ms", median(times) <= 100*time.Millisecond)
}

// A crowd is a proxy that follows running pods.
type crowd struct {
	*sidecar

	upstream *upstream
	pods     atomic.Int64
}

func newCrowd(t *testing.T) *crowd {
	t.Helper()
	forms := newForms(t)
	u := newUpstream(forms, forms.added, forms.running)
	return &crowd{sidecar: startSidecar(t, serveTLS(t, u), token, unlimited), upstream: u}
}

// grow creates pods of one workload until there are n, and returns when the proxy has seen them all run.
func (c *crowd) grow(t *testing.T, n int) usage {
	t.Helper()
	load{c.upstream.forms, podsPath, func() (podID, bool) {
		pod := int(c.pods.Add(1))
		return newPodID(pod), pod <= n
	}}.run(t, c.peer)
	c.pods.Store(int64(n))
	await.For(t, "all pods to be seen running", time.Minute, func() bool { return c.total(t).Started == n })
	c.upstream.wantNoRelist(t)
	return c.usage(t)
}

// empty deletes all pods, and returns when the proxy has read that.
func (c *crowd) empty(t *testing.T) {
	t.Helper()
	n := int(c.pods.Load())
	for pod := range n {
		c.upstream.tell(newPodID(pod+1), c.upstream.deleted)
	}
	c.grow(t, n+1) // its news comes after the rest
	c.upstream.tell(newPodID(n+1), c.upstream.deleted)
}

// TestFootprint reads the resident memory of one process for each round.
func TestFootprint(t *testing.T) {
	crowds := make([]*crowd, *rounds)
	for i := range crowds {
		crowds[i] = newCrowd(t)
	}
	read := func() []usage { return each(crowds, func(c *crowd) usage { return c.usage(t) }) }
	grow := func(n int) []usage { return each(crowds, func(c *crowd) usage { return c.grow(t, n) }) }
	ready := read()
	grow(8)
	for _, c := range crowds {
		c.admin.Page(t, "/metrics")
	}
	scraped := read()
	time.Sleep(settling)
	idle, withFew, withMany := read(), grow(few), grow(many)
	for _, c := range crowds {
		c.empty(t)
	}
	time.Sleep(settling)
	gone := read()

	resident, peak := func(u usage) float64 { return u.memory }, func(u usage) float64 { return u.peakMemory }
	after := fmt.Sprintf("%v after they are deleted", settling)
	results.judgeMemory(t, "Memory: idle, following 8 pods", medianOf(idle, resident), idleMemoryMiB)
	results.judgeMemory(t, "Memory: peak on the way to 10,000 pods", medianOf(withMany, peak), followingMemoryMiB)
	results.judgeMemory(t, "Memory: "+after, medianOf(gone, resident), idleMemoryMiB)

	details := table{title: "Resident memory", columns: []string{"When", "Resident", "Not shared", "Peak so far"}}
	row := func(when string, samples []usage) {
		details.add(when, inMiB(medianOf(samples, resident)), inMiB(medianOf(samples, func(u usage) float64 { return u.private })), inMiB(medianOf(samples, peak)))
	}
	row("Ready", ready)
	row("Following 8 pods, just after a scrape", scraped)
	row(fmt.Sprintf("Idle, %v later", settling), idle)
	row("Following 1,000 pods", withFew)
	row("Following 10,000 pods", withMany)
	row(after, gone)
	results.detail(details)
}
