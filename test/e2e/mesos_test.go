package e2e

import (
	"bytes"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"net/url"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/rmproxy/rmproxy/test/await"
	"github.com/rmproxy/rmproxy/test/browser"
	"github.com/rmproxy/rmproxy/test/jaeger"
	"github.com/rmproxy/rmproxy/test/loopback"
	"github.com/rmproxy/rmproxy/test/mesos"
	"github.com/rmproxy/rmproxy/test/process"
	"github.com/rmproxy/rmproxy/test/rmproxy"
	"github.com/rmproxy/rmproxy/test/suite"
)

const mesosTasks = 8

// mesosFrameworks are one for each encoding. No test with drun runs beside other tests: on a busy machine it
// dies of an update that it gets twice, or of a call that takes 10 s, with or without the proxy.
var mesosFrameworks = map[string]func(t *testing.T, master string){
	"drun":     func(t *testing.T, master string) { t.Helper(); mesos.Drun(t, master, mesosTasks) },
	"protobuf": func(t *testing.T, master string) { t.Helper(); mesos.Keep(t, master, mesosTasks) },
}

func mesosTable(listen string, masters ...string) string {
	return fmt.Sprintf("[mesos]\nlisten = %q\nmasters = [\"http://%s\"]\n", listen, strings.Join(masters, `", "http://`))
}

func guardMesos(t *testing.T, keys string, masters ...string) (proxy *rmproxy.Proxy, address string) {
	t.Helper()
	proxy = rmproxy.Start(t, keys+mesosTable(anyPort, masters...))
	return proxy, proxy.Address(t, "mesos")
}

func awaitAllTasks(t *testing.T, c *mesos.Cluster) time.Duration {
	t.Helper()
	return await.For(t, "all tasks to run", 90*time.Second, func() bool { return c.Running() >= mesosTasks })
}

func awaitLaunch(t *testing.T, c *mesos.Cluster) {
	t.Helper()
	await.For(t, "the first launch", time.Minute, func() bool { return c.Launched() > 0 })
}

func finishDrun(t *testing.T, c *mesos.Cluster, drun *process.Process) {
	t.Helper()
	c.Finish()
	if code, err := drun.Wait(time.Minute); code != 0 || err != nil {
		t.Errorf("drun ended with code %d, %v", code, err)
	}
}

func everyAgent(string) bool { return true }

func TestMesosOutage(t *testing.T) {
	const outage = time.Minute
	for name, start := range mesosFrameworks {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			if testing.Short() && name != "drun" {
				t.Skip("a long test")
			}
			direct, guarded := mesos.Start(t, 4, 4), mesos.Start(t, 4, 4)
			direct.Break(everyAgent)
			guarded.Break(everyAgent)
			proxy, address := guardMesos(t, "", guarded.Address)
			start(t, direct.Address)
			start(t, address)
			awaitLaunch(t, direct)
			awaitLaunch(t, guarded)
			time.Sleep(outage)
			direct.Mend()
			guarded.Mend()
			directBack := awaitAllTasks(t, direct)
			guardedBack := directBack + awaitAllTasks(t, guarded)

			t.Logf("measured: %d launches wasted and all back in %v direct; %d and %v guarded",
				direct.Wasted(), directBack.Round(time.Second), guarded.Wasted(), guardedBack.Round(time.Second))
			if 10*guarded.Wasted() > direct.Wasted() {
				t.Error("want at least 10 times fewer wasted")
			}
			if limit := outage/4 + 10*time.Second; guardedBack > limit {
				t.Errorf("want all back within %v: a pause between probes, and two rounds of offers", limit)
			}
			if w := proxy.Workload(t); w.Failed != guarded.Wasted() || w.Admitted != guarded.Launched() {
				t.Errorf("%d of %d launches failed, and the proxy says %+v", guarded.Wasted(), guarded.Launched(), w)
			}
		})
	}
}

func TestMesosBadAgent(t *testing.T) {
	for name, start := range mesosFrameworks {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			c := mesos.Start(t, 3, mesosTasks)
			var bad string
			c.Break(func(agent string) bool { // the one that the framework likes best
				if bad == "" {
					bad = agent
				}
				return agent == bad
			})
			proxy, address := guardMesos(t, "", c.Address)
			start(t, address)
			awaitLaunch(t, c)
			took := awaitAllTasks(t, c)
			await.For(t, "the ban", 30*time.Second, func() bool { return proxy.Logged("node blacklisted") == 1 })
			await.For(t, "a closed breaker", 10*time.Second, func() bool { return proxy.Workload(t).State == "closed" })
			t.Logf("measured: %d launches wasted, and all run after %v", c.Wasted(), took.Round(100*time.Millisecond))
			if took >= 10*time.Second {
				t.Error("the tasks waited for a cool-down")
			}
			if name == "drun" { // it ends with its tasks
				return
			}
			wasted := c.Wasted()
			for range 10 { // by chance alone, 2 runs in 100 would keep off one agent of three
				c.Finish()
				awaitAllTasks(t, c)
			}
			if c.Wasted() != wasted {
				t.Errorf("%d more launches failed after the ban", c.Wasted()-wasted)
			}
		})
	}
}

// repeatingAccepts is a hop before the given server that sends each ACCEPT twice, as one that retries may.
func repeatingAccepts(t *testing.T, server string) string {
	t.Helper()
	forward := httputil.NewSingleHostReverseProxy(&url.URL{Scheme: "http", Host: server})
	hop := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		body, _ := io.ReadAll(r.Body)
		if bytes.Contains(body, []byte(`"ACCEPT"`)) {
			r.Body = io.NopCloser(bytes.NewReader(body))
			forward.ServeHTTP(httptest.NewRecorder(), r)
			time.Sleep(2 * mesos.StartTime)
		}
		r.Body = io.NopCloser(bytes.NewReader(body))
		forward.ServeHTTP(w, r)
	}))
	t.Cleanup(func() { hop.CloseClientConnections(); hop.Close() })
	return hop.Listener.Addr().String()
}

func TestMesosDuplicateAccept(t *testing.T) {
	direct, guarded := mesos.Start(t, 1, 4*mesosTasks), mesos.Start(t, 1, 4*mesosTasks)
	proxy, address := guardMesos(t, "", guarded.Address)
	mesos.Drun(t, repeatingAccepts(t, direct.Address), mesosTasks)
	drun := mesos.Drun(t, repeatingAccepts(t, address), mesosTasks)
	await.For(t, "tasks to run twice without the proxy", time.Minute, func() bool { return direct.Running() > mesosTasks })
	awaitAllTasks(t, guarded)
	await.For(t, "the repeat", time.Minute, func() bool { return proxy.Workload(t).Collapsed == 1 })
	finishDrun(t, guarded, drun)
	if guarded.Launched() != mesosTasks {
		t.Errorf("%d launches, want %d", guarded.Launched(), mesosTasks)
	}
}

// drun does not survive a call that a kill cuts, so each kill waits until it has none to make.
func TestMesosRestartLosesNoTask(t *testing.T) {
	c, address := mesos.Start(t, 4, 4), loopback.Address()
	proxy := rmproxy.Supervise(t, rmproxy.Binary(t), mesosTable(address, c.Address))
	proxy.Configure(t, "")
	proxy.Restart(t)
	c.Break(everyAgent)
	drun := mesos.Drun(t, address, mesosTasks)
	restart := func() {
		proxy.Restart(t)
		await.For(t, "drun to come back", time.Minute, func() bool { return proxy.Logged("framework subscribed") > 0 })
	}
	killWhen := func(what string, quiet func() bool) {
		await.For(t, what, time.Minute, func() bool {
			if !quiet() || !c.Answered(t) {
				return false
			}
			time.Sleep(mesos.StartTime) // for the answer to its last call
			return c.Answered(t) && quiet()
		})
		proxy.Crash()
	}
	awaitLaunch(t, c)
	var before rmproxy.Workload
	killWhen("a cool-down", func() bool {
		before = proxy.Workload(t)
		return before.State == "open" && before.Failed == before.Admitted && time.Until(before.NextProbe) > 5*time.Second
	})
	restart()
	c.Mend()
	await.For(t, "a probe", time.Minute, func() bool { return c.Launched() > before.Admitted })
	if early := time.Until(before.NextProbe); early > time.Second {
		t.Errorf("the kill has cut the cool-down short by %v: %+v", early, proxy.Workload(t))
	}
	awaitAllTasks(t, c)
	await.For(t, "the news", time.Minute, func() bool { return proxy.Workload(t).Started == mesosTasks })
	launched := c.Launched()
	proxy.Stop(t)
	suppressed := c.Metric(t, "master/messages_suppress_offers")
	restart()
	killWhen("drun to want no offers", func() bool { return c.Metric(t, "master/messages_suppress_offers") > suppressed })
	restart()
	if w := proxy.Workload(t); c.Running() != mesosTasks || c.Launched() != launched || w.Started != mesosTasks || w.Failed != c.Wasted() {
		t.Errorf("%d tasks run after %d more launches, %d have failed, and the proxy says %+v", c.Running(), c.Launched()-launched, c.Wasted(), w)
	}
	finishDrun(t, c, drun)
	if state, err := os.ReadFile(proxy.StateFile); err != nil || bytes.Contains(state, []byte(mesos.Secret)) {
		t.Errorf("the state file: %v, %s", err, state)
	}
}

func TestMesosShowsAnOutage(t *testing.T) {
	collector, c := jaeger.Start(t), mesos.Start(t, 2, 4)
	c.Break(everyAgent)
	proxy, address := guardMesos(t, staysOpen+tracingTo(collector), c.Address)
	drun := mesos.Drun(t, address, mesosTasks)
	awaitLaunch(t, c)
	await.For(t, "offers to be withheld", time.Minute, func() bool { return proxy.Workload(t).Refused > 0 && proxy.Workload(t).Failed == c.Launched() })
	const cause = "ContainerLaunchFailed: a file that it needs could not be fetched"
	name := proxy.Workload(t).Name

	tab := browser.Start(t)
	tab.Open(proxy.AdminURL)
	tab.Await(name)
	tab.Await(cause)
	metrics := proxy.Page(t, "/metrics")
	if !strings.Contains(metrics, `reason="ContainerLaunchFailed"`) || !strings.Contains(metrics, `decision="cooling-down"`) {
		t.Errorf("the metrics lack the failures or the withheld offers:\n%s", metrics)
	}

	// What one framework is denied, another gets.
	c.Mend()
	mesos.Keep(t, c.Address, mesosTasks)
	await.For(t, "the other framework's tasks", 20*time.Second, func() bool {
		return c.Count(func(l mesos.Launch) bool { return l.Running && strings.HasPrefix(l.Task, "worker-") }) == mesosTasks
	})
	drun.Kill()

	spans := finalSpans(t, proxy, collector, mesos.Secret)
	accept := spans.Named("ACCEPT").Tagged("rmproxy.workload", name)
	if len(accept) == 0 || len(spans.Under(accept[0].Ref).Named("worker failed").Tagged("error.type", "ContainerLaunchFailed")) == 0 {
		t.Errorf("no failure is traced under its ACCEPT: %+v", spans)
	}
	if held := spans.Tagged("rmproxy.decision", "cooling-down"); len(held) == 0 || len(held[0].Links) == 0 {
		t.Errorf("the withheld offers are %+v, want them linked to the failures", held)
	}
	if told := metrics + proxy.Log(); strings.Contains(told, mesos.Secret) {
		t.Errorf("the command line or the agent's message has leaked:\n%s", told)
	}
}

// The master that Mesos publishes cannot be a standby, so its redirect is copied here.
func TestMesosExecFindsTheLeader(t *testing.T) {
	t.Parallel()
	c, msh := mesos.Start(t, 1, 1), mesos.Msh(t)
	standby := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		w.Header().Set("Location", "//"+c.Address+r.URL.Path)
		w.WriteHeader(http.StatusTemporaryRedirect)
	}))
	t.Cleanup(standby.Close)
	for _, launch := range []string{"-pod=false", "-pod=true"} {
		dir := t.TempDir()
		file := filepath.Join(dir, "config.toml")
		suite.WriteFile(t, file, fmt.Sprintf("mesos.masters = [\"http://%s\", %q]\n", loopback.Address(), standby.URL))
		job := process.StartFor(t, process.Spec{Name: "exec", Dir: dir, Args: []string{
			rmproxy.Binary(t), "exec", "--config", file, "--", "sh", "-c", `exec "$0" -master "$MESOS_MASTER" "$1" true`, msh, launch,
		}})
		await.For(t, "msh's task", time.Minute, func() bool { return c.Running() == 1 })
		time.Sleep(mesos.StartTime)
		c.Finish()
		if code, err := job.Wait(time.Minute); code != 0 || err != nil || !strings.Contains(job.Log(), `"started":1`) {
			t.Errorf("%s: code %d, %v, want 0 and a summary with one start", launch, code, err)
		}
	}
}

func TestMesosStopsInAStormLoseNoFramework(t *testing.T) {
	c, address := mesos.Start(t, 4, 4), loopback.Address()
	proxy := rmproxy.Supervise(t, rmproxy.Binary(t), mesosTable(address, c.Address))
	proxy.Configure(t, `mode = "observe"`) // so that drun is never quiet
	proxy.Restart(t)
	c.Break(everyAgent)
	drun := mesos.Drun(t, address, mesosTasks)
	for range 5 {
		launched := c.Launched()
		await.For(t, "drun's next launch", time.Minute, func() bool { return c.Launched() > launched })
		time.Sleep(mesos.StartTime - 50*time.Millisecond)
		proxy.Stop(t)
		proxy.Restart(t)
	}
	c.Mend()
	awaitAllTasks(t, c)
	finishDrun(t, c, drun)
}
