package e2e

import (
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/rmproxy/rmproxy/test/await"
	"github.com/rmproxy/rmproxy/test/rmproxy"
	"github.com/rmproxy/rmproxy/test/suite"
	"github.com/rmproxy/rmproxy/test/yarn"
	"github.com/rmproxy/rmproxy/test/yarn/master"
)

const (
	// containerTime bounds a wait for containers on a machine that all tests share.
	containerTime = 90 * time.Second

	// quietTime is ten heartbeats, in which a container that was asked for would come.
	quietTime = 5 * time.Second

	anyPort = "127.0.0.1:0"
)

// schedulerConfig puts a listener before each ResourceManager. Until settings
// opens a table of its own, its keys belong to [yarn].
func schedulerConfig(c *yarn.Cluster, listen, settings string) string {
	var routes []string
	for _, rm := range c.ResourceManagers {
		routes = append(routes, fmt.Sprintf("{ listen = %q, upstream = %q }", listen, rm.Scheduler))
	}
	return fmt.Sprintf("[yarn]\nscheduler = [%s]\n%s\n", strings.Join(routes, ", "), settings)
}

// guardedMaster is a master with a proxy before it.
type guardedMaster struct {
	*master.Master

	log func() []rmproxy.Line // the proxy's
}

// startGuarded starts a master behind `rmproxy run`, which has no token file.
func startGuarded(t *testing.T, c *yarn.Cluster, settings string, options master.Options) guardedMaster {
	t.Helper()
	return startBehind(t, c, rmproxy.Start(t, schedulerConfig(c, anyPort, settings)), options)
}

func startBehind(t *testing.T, c *yarn.Cluster, proxy *rmproxy.Proxy, options master.Options) guardedMaster {
	t.Helper()
	await.For(t, "the scheduler listeners", soon, func() bool {
		options.Schedulers = listeners(proxy.Lines(), "yarn.scheduler")
		return len(options.Schedulers) == len(c.ResourceManagers)
	})
	return guardedMaster{master.Start(t, c, options), proxy.Lines}
}

// startWrapped starts a master under `rmproxy exec`, inside its container.
func startWrapped(t *testing.T, c *yarn.Cluster, options master.Options) guardedMaster {
	t.Helper()
	file := suite.TempFile(t, schedulerConfig(c, anyPort, ""))
	options.Wrapper = []string{rmproxy.Binary(t), "exec", "--config", file, "--"}
	m := master.Start(t, c, options)
	t.Cleanup(func() {
		if log := m.WrapperLog(t); strings.Contains(log, "DATA RACE") {
			t.Errorf("data race in rmproxy:\n%s", log)
		}
	})
	return guardedMaster{m, func() []rmproxy.Line { return rmproxy.ParseLines(m.WrapperLog(t)) }}
}

func listeners(lines []rmproxy.Line, name string) []string {
	var addresses []string
	for _, line := range lines {
		if line.Message == "listening" && line.Listener == name {
			addresses = append(addresses, line.Address)
		}
	}
	return addresses
}

// logged returns the proxy's lines whose message begins so.
func (g guardedMaster) logged(message string) []rmproxy.Line {
	return slices.DeleteFunc(g.log(), func(line rmproxy.Line) bool { return !strings.HasPrefix(line.Message, message) })
}

func (g guardedMaster) wantNotLogged(t *testing.T, message string) {
	t.Helper()
	if lines := g.logged(message); len(lines) > 0 {
		t.Errorf("the proxy logged %+v", lines)
	}
}

func (g guardedMaster) awaitState(t *testing.T, to, cause string) {
	t.Helper()
	await.For(t, fmt.Sprintf("a change to %s with %q in its cause", to, cause), containerTime, func() bool {
		return slices.ContainsFunc(g.logged("state changed"), func(line rmproxy.Line) bool {
			return line.Workload == "yarn/"+g.ID && line.To == to && strings.Contains(line.Cause, cause)
		})
	})
}

// admin posts pause, resume or reset for the application.
func (g guardedMaster) admin(t *testing.T, action string) {
	t.Helper()
	proxy := rmproxy.Proxy{AdminURL: "http://" + listeners(g.log(), "admin")[0]}
	proxy.Operate(t, "yarn/"+g.ID, action)
}

// wanting describes a master that begins with these commands.
func wanting(workers int, more ...master.Command) master.Options {
	return master.Options{Commands: append(more, master.Want(workers))}
}

// failing describes a master whose workers do not start.
func failing(fault master.Fault) master.Options {
	options := wanting(outageWorkers)
	options.Fault = fault
	return options
}

// wantAllocations fails the test unless the ResourceManager, given time to
// allocate more, has allocated exactly this many workers.
func wantAllocations(t *testing.T, m *master.Master, want int) {
	t.Helper()
	time.Sleep(quietTime)
	if got := len(m.Allocations(t)); got != want {
		t.Errorf("the ResourceManager has allocated %d workers, want %d", got, want)
	}
}

// connections counts those of this master that the ResourceManager has authenticated.
func connections(m *master.Master) int {
	return strings.Count(m.Cluster.Log(), "Auth successful for appattempt"+strings.TrimPrefix(m.ID, "application"))
}
