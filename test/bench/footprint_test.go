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
	// returnWithin allows for the collection that Go forces every two minutes, and for the
	// slow pace at which it then hands pages back.
	returnWithin = 5 * time.Minute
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
	var crowds []*crowd
	var ready, idle, withFew, withMany []usage
	for range *rounds {
		c := newCrowd(t)
		crowds, ready = append(crowds, c), append(ready, c.usage(t))
		c.grow(t, 8)
		c.admin.Page(t, "/metrics")
		time.Sleep(time.Second)
		idle = append(idle, c.usage(t))
		withFew = append(withFew, c.grow(t, few))
		withMany = append(withMany, c.grow(t, many))
		c.empty(t)
	}
	emptied := time.Now()
	resident, peak := func(u usage) float64 { return u.memory }, func(u usage) float64 { return u.peakMemory }
	results.judgeMemory(t, "Memory: idle, following 8 pods", medianOf(idle, resident), idleMemoryMiB)
	results.judgeMemory(t, "Memory: peak on the way to 10,000 pods", medianOf(withMany, peak), followingMemoryMiB)

	t.Parallel() // the other tests run during the wait
	var gone []usage
	await.Within(returnWithin-time.Since(emptied), func() bool {
		gone = each(crowds, func(c *crowd) usage { return c.usage(t) })
		return medianOf(gone, resident) <= idleMemoryMiB*mebibyte
	})
	after := fmt.Sprintf("%.1f minutes after they are deleted", time.Since(emptied).Minutes())
	results.judgeMemory(t, "Memory: "+after, medianOf(gone, resident), idleMemoryMiB)

	details := table{title: "Resident memory", columns: []string{"When", "Resident", "Not shared", "Peak so far"}}
	row := func(when string, samples []usage) {
		details.add(when, inMiB(medianOf(samples, resident)), inMiB(medianOf(samples, func(u usage) float64 { return u.private })), inMiB(medianOf(samples, peak)))
	}
	row("Ready", ready)
	row("Idle, following 8 pods, after a scrape", idle)
	row("Following 1,000 pods", withFew)
	row("Following 10,000 pods", withMany)
	row(after, gone)
	results.detail(details)
}
