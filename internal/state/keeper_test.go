package state

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"log/slog"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/google/go-cmp/cmp"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/client-go/rest"

	"github.com/rmproxy/rmproxy/breaker"
	"github.com/rmproxy/rmproxy/internal/admission"
	"github.com/rmproxy/rmproxy/internal/config"
	"github.com/rmproxy/rmproxy/internal/demo/kubesim"
	"github.com/rmproxy/rmproxy/internal/front/kube"
	"github.com/rmproxy/rmproxy/internal/front/yarn/scheduler"
	"github.com/rmproxy/rmproxy/proxy"
	"github.com/rmproxy/rmproxy/test/memnet"
)

// A process is one life of a proxy.
type process struct {
	core   *admission.Core
	keeper *Keeper
	proxy  *proxy.Proxy
	log    bytes.Buffer
	stop   func()
	// midSave, if it has a function, runs that between the front's snapshot and the core's.
	midSave chan func()
}

type slowSection struct {
	Section

	then chan func()
}

func (s slowSection) Snapshot() (json.RawMessage, error) {
	saved, err := s.Section.Snapshot()
	if len(s.then) > 0 {
		(<-s.then)()
	}
	return saved, err
}

func start(t *testing.T, path string, upstream *memnet.Server) *process {
	t.Helper()
	return startWith(t, path, upstream, "breaker.budget = 20")
}

func startWith(t *testing.T, path string, upstream *memnet.Server, toml string) *process {
	t.Helper()
	cfg, _ := config.Parse("test.toml", []byte(toml))
	p, quiet := &process{midSave: make(chan func(), 1)}, slog.New(slog.DiscardHandler)
	p.core = admission.New(cfg.Policy, quiet)
	var err error
	if p.keeper, err = Open(path, p.core, slog.New(slog.NewTextHandler(&p.log, nil))); err != nil {
		t.Fatal(err)
	}
	front, err := kube.New(kube.Options{
		Upstream: &rest.Config{Host: "http://api.invalid", Dial: upstream.Dial}, Core: p.core, WorkloadLabels: []string{"app"}, Log: quiet,
	})
	if err != nil {
		t.Fatal(err)
	}
	p.keeper.Keep(kube.Name, slowSection{front, p.midSave}, BeforeCore)
	p.keeper.Keep(scheduler.Name, scheduler.New(scheduler.Options{Core: p.core, Log: quiet}), AfterCore)
	p.proxy, _ = proxy.New(front.ProxyConfig())
	p.keeper.Start()
	p.stop = func() { p.keeper.Close(); front.Close() }
	t.Cleanup(p.stop)
	synctest.Wait()
	return p
}

// kill ends the process with no last write.
func (p *process) kill(t *testing.T) {
	t.Helper()
	synctest.Wait()
	saved := map[string][]byte{}
	for _, path := range []string{p.keeper.path, p.keeper.journal.path} {
		saved[path], _ = os.ReadFile(path)
	}
	p.stop()
	for path, text := range saved {
		if err := os.WriteFile(path, text, 0o600); err != nil {
			t.Fatal(err)
		}
	}
}

func pass(d time.Duration) {
	time.Sleep(d)
	synctest.Wait()
}

func TestKilledProxyKeepsItsCooldownAndCountsWhatItMissedOnce(t *testing.T) {
	path := filepath.Join(t.TempDir(), "new", "state.json")
	synctest.Test(t, func(t *testing.T) {
		cluster := kubesim.New()
		upstream := memnet.Serve(t, cluster)
		crash := func(i int) {
			cluster.Update("jobs", fmt.Sprint("w", i), func(pod *corev1.Pod) { pod.Status.Phase = corev1.PodFailed })
		}
		p := start(t, path, upstream)
		for i := range 9 {
			request := httptest.NewRequest(http.MethodPost, "/api/v1/namespaces/jobs/pods", strings.NewReader(fmt.Sprintf(
				`{"metadata":{"name":"w%d","labels":{"app":"etl"}},"spec":{"containers":[{"env":[{"value":"hunter2"}]}]}}`, i)))
			request.Header.Set("Authorization", "Bearer hunter2")
			p.proxy.ServeHTTP(httptest.NewRecorder(), request)
		}
		for i := range 5 {
			crash(i)
		}
		pass(time.Second)
		want := p.core.Statuses()[0]
		p.kill(t)
		if saved, _ := os.ReadFile(path); bytes.Contains(saved, []byte("hunter2")) {
			t.Errorf("the file holds a secret: %s", saved)
		}

		crash(5)
		crash(6)
		cluster.Delete("jobs", "w6")
		cluster.Delete("jobs", "w7")
		want.Starting, want.Failed, want.BudgetLeft = 1, 7, 13
		for range 2 {
			p = start(t, path, upstream)
			pass(2 * time.Second)
			if diff := cmp.Diff([]admission.Status{want}, p.core.Statuses()); diff != "" || want.State != breaker.Open {
				t.Error(want.State, diff)
			}
			p.kill(t)
		}
	})
}

// Every release must read this file as it does now. Never change it.
func TestFormat1IsReadWhole(t *testing.T) {
	fixture, err := os.ReadFile("testdata/format-1.json")
	if err != nil {
		t.Fatal(err)
	}
	path := filepath.Join(t.TempDir(), "state.json")
	if err := os.WriteFile(path, fixture, 0o600); err != nil {
		t.Fatal(err)
	}
	synctest.Test(t, func(t *testing.T) { // a bubble's clock begins at the fixture's saved_at
		upstream := memnet.Serve(t, kubesim.New())
		upstream.Down.Store(true)
		p := start(t, path, upstream)
		var got []string
		for _, s := range p.core.Statuses() {
			got = append(got, fmt.Sprintf("%s %s %d/%d left, %s", s.Name, s.State, s.BudgetLeft, s.Budget, s.NextProbe.UTC().Format(time.TimeOnly)))
		}
		if diff := cmp.Diff([]string{
			"batch/etl open 13/20 left, 00:00:17", "batch/held paused 0/20 left, 00:00:00", "yarn/application_1700000000000_0007 recovering 12/20 left, 00:00:00",
		}, got); diff != "" {
			t.Error(diff, &p.log)
		}

		var indented bytes.Buffer
		written, _ := os.ReadFile(path)
		_ = json.Indent(&indented, written, "", "  ")
		added := regexp.MustCompile(` *"since": .*\n`)
		if diff := cmp.Diff(string(fixture), added.ReplaceAllString(indented.String(), "")); diff != "" {
			t.Errorf("the file has changed in being read and written:\n%s", diff)
		}
	})
}

func TestDamagedFileIsSetAside(t *testing.T) {
	for name, text := range map[string]string{
		"empty":            "",
		"cut short":        `{"format":1,"workloads":[{"na`,
		"another's":        `{"name":"something else"}`,
		"a later format":   `{"format":2}`,
		"deeply nested":    strings.Repeat("[", 1<<20),
		"two bad sections": `{"format":1,"kubernetes":{"watches":7},"yarn":[]}`,
		"senseless state":  `{"format":1,"workloads":[{"name":"a/b","breaker":{"state":"closed"}},{"breaker":{"state":"ajar"}}]}`,
	} {
		t.Run(name, func(t *testing.T) {
			path := filepath.Join(t.TempDir(), "state.json")
			if err := os.WriteFile(path, []byte(text), 0o600); err != nil {
				t.Fatal(err)
			}
			synctest.Test(t, func(t *testing.T) {
				p := start(t, path, memnet.Serve(t, kubesim.New()))
				aside, _ := os.ReadFile(path + ".damaged-20000101T000000Z")
				fresh, err := read(path)
				if string(aside) != text || err != nil || fresh.Format != format || len(p.core.Statuses()) > 0 ||
					!strings.Contains(p.log.String(), `level=WARN msg="state file is damaged and was set aside`) {
					t.Errorf("%v, %+v, log:\n%s", err, p.core.Statuses(), &p.log)
				}
			})
		})
	}
}

func TestDamagedSectionCostsOnlyItsOwnStarts(t *testing.T) {
	fixture, err := os.ReadFile("testdata/format-1.json")
	if err != nil {
		t.Fatal(err)
	}
	damaged := bytes.Replace(fixture, []byte(`"4711"`), []byte(`4711`), 1)
	path := filepath.Join(t.TempDir(), "state.json")
	if err := os.WriteFile(path, damaged, 0o600); err != nil {
		t.Fatal(err)
	}
	synctest.Test(t, func(t *testing.T) {
		p := start(t, path, memnet.Serve(t, kubesim.New()))
		aside, _ := os.ReadFile(path + ".damaged-20000101T000000Z")
		if !bytes.Equal(aside, damaged) || !strings.Contains(p.log.String(), `section \"kubernetes\"`) {
			t.Errorf("the file was not set aside whole, with its cause:\n%s", &p.log)
		}
		var got []string
		for _, s := range p.core.Statuses() {
			got = append(got, fmt.Sprintf("%s, %d left, %d starting", s.State, s.BudgetLeft, s.Starting))
		}
		if diff := cmp.Diff([]string{"open, 13 left, 0 starting", "paused, 0 left, 0 starting", "recovering, 12 left, 1 starting"}, got); diff != "" {
			t.Error(diff)
		}
		if fresh, err := read(path); err != nil || fresh.Sections[scheduler.Name] == nil {
			t.Errorf("the whole section was not saved again: %v", err)
		}
	})
}

func TestDeviceIsNotTakenForADamagedFile(t *testing.T) {
	path := filepath.Join(t.TempDir(), "state.json")
	if err := os.Symlink(os.DevNull, path); err != nil {
		t.Skip(err)
	}
	synctest.Test(t, func(t *testing.T) {
		p := start(t, path, memnet.Serve(t, kubesim.New()))
		if target, _ := os.Readlink(path); target != os.DevNull || !strings.Contains(p.keeper.Fault(), "not a regular file") {
			t.Errorf("it points to %q, fault %q, log:\n%s", target, p.keeper.Fault(), &p.log)
		}
	})
}

func TestFileThatCannotBeWrittenIsReportedOnceAndTriedAgain(t *testing.T) {
	dir := filepath.Join(t.TempDir(), "volume")
	synctest.Test(t, func(t *testing.T) {
		p := start(t, filepath.Join(dir, "state.json"), memnet.Serve(t, kubesim.New()))
		if err := errors.Join(os.RemoveAll(dir), os.WriteFile(dir, nil, 0o600)); err != nil {
			t.Fatal(err)
		}
		workload, _ := p.core.Workload("batch/etl", admission.Generic)
		workload.Pause()
		pass(time.Minute)
		fault := p.keeper.Fault()
		_ = os.Remove(dir)
		pass(retryPause)
		file, _ := read(p.keeper.path)
		if fault == "" || p.keeper.Fault() != "" || len(file.Workloads) != 1 || strings.Count(p.log.String(), "cannot write") != 1 {
			t.Errorf("fault %q, file %+v, log:\n%s", fault, file, &p.log)
		}
	})
}
