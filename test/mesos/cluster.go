// Package mesos runs a real Mesos master with stand-ins for its agents, and frameworks for it.
package mesos

import (
	_ "embed"
	"encoding/json"
	"fmt"
	"net"
	"net/http"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/rmproxy/rmproxy/test/await"
	"github.com/rmproxy/rmproxy/test/component"
	"github.com/rmproxy/rmproxy/test/loopback"
	"github.com/rmproxy/rmproxy/test/process"
)

//go:embed master.py
var masterScript string

// Secret is in the message of every failure.
const Secret = "only-in-the-agents-message"

// A Cluster is one master and its agents, which are named agent-1 and so on.
type Cluster struct {
	// Address is the master's HOST:PORT.
	Address string

	mu       sync.Mutex
	broken   func(agent string) bool
	launches []*Launch
	updates  int // that await their acknowledgement
}

// A Launch is a task that has reached an agent.
type Launch struct {
	Task, Agent     string
	Running, Failed bool
	agent           *agent
	framework       string
}

// Start runs a cluster until the test ends. Each agent has room for so many tasks of one processor.
func Start(tb testing.TB, agents, tasksEach int) *Cluster {
	tb.Helper()
	home, dir := component.Mesos.Path(tb), tb.TempDir()
	c := &Cluster{Address: loopback.Address(), broken: func(string) bool { return false }}
	host, port, _ := net.SplitHostPort(c.Address)
	debian, _ := filepath.Glob(filepath.Join(home, "debian/usr/lib/*-linux-gnu"))
	process.StartFor(tb, process.Spec{
		Name: "mesos-master", Dir: dir, Args: []string{python(tb), "-c", masterScript},
		Env: []string{
			"LD_LIBRARY_PATH=" + strings.Join(append([]string{filepath.Join(home, "python/lib")}, debian...), ":"),
			"LIBPROCESS_IP=" + host, "LIBPROCESS_PORT=" + port, "MESOS_NUM_SLAVES=0", "MESOS_HOSTNAME_LOOKUP=false",
			"MESOS_REGISTRY=in_memory", "MESOS_WORK_DIR=" + dir, "MESOS_RUNTIME_DIR=" + dir,
		},
	})
	await.For(tb, "the Mesos master", time.Minute, func() bool {
		request, _ := http.NewRequestWithContext(tb.Context(), http.MethodGet, "http://"+c.Address+"/health", nil)
		response, err := http.DefaultClient.Do(request)
		return err == nil && response.Body.Close() == nil && response.StatusCode == http.StatusOK
	})
	for i := range agents {
		startAgent(tb, c, fmt.Sprintf("agent-%d", i+1), tasksEach)
	}
	return c
}

func python(tb testing.TB) string {
	tb.Helper()
	return filepath.Join(component.Mesos.Path(tb), "python/bin/python")
}

// Break has tasks fail to start, from now on, on the agents for which broken is true.
func (c *Cluster) Break(broken func(agent string) bool) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.broken = broken
}

// Mend undoes Break.
func (c *Cluster) Mend() { c.Break(func(string) bool { return false }) }

// Count counts the launches so far that match.
func (c *Cluster) Count(match func(Launch) bool) (n int) {
	c.mu.Lock()
	defer c.mu.Unlock()
	for _, l := range c.launches {
		if match(*l) {
			n++
		}
	}
	return n
}

// Launched counts all launches.
func (c *Cluster) Launched() int { return c.Count(func(Launch) bool { return true }) }

// Wasted counts the launches that failed.
func (c *Cluster) Wasted() int { return c.Count(func(l Launch) bool { return l.Failed }) }

// Running counts the tasks that run now.
func (c *Cluster) Running() int { return c.Count(func(l Launch) bool { return l.Running }) }

// Finish has every running task end well.
func (c *Cluster) Finish() {
	c.mu.Lock()
	launches := slices.Clone(c.launches)
	c.mu.Unlock()
	for _, l := range launches {
		l.agent.finish(l)
	}
}

// Metric returns one of the master's, such as master/outstanding_offers.
func (c *Cluster) Metric(tb testing.TB, name string) float64 {
	tb.Helper()
	_, body := loopback.Get(tb, "http://"+c.Address+"/metrics/snapshot")
	var metrics map[string]float64
	err := json.Unmarshal(body, &metrics)
	value, ok := metrics[name]
	if !ok {
		tb.Fatalf("the master has no metric %s: %v", name, err)
	}
	return value
}

// Answered says that frameworks have dealt with all offers and updates so far.
func (c *Cluster) Answered(tb testing.TB) bool {
	tb.Helper()
	offers := c.Metric(tb, "master/outstanding_offers")
	c.mu.Lock()
	defer c.mu.Unlock()
	return offers == 0 && c.updates == 0
}
