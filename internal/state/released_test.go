package state

import (
	"encoding/json"
	"fmt"
	"log/slog"
	"maps"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/google/go-cmp/cmp"
	"github.com/google/go-cmp/cmp/cmpopts"
	"k8s.io/client-go/rest"

	"github.com/rmproxy/rmproxy/breaker"
	"github.com/rmproxy/rmproxy/internal/admission"
	"github.com/rmproxy/rmproxy/internal/config"
	"github.com/rmproxy/rmproxy/internal/demo/kubesim"
	"github.com/rmproxy/rmproxy/internal/front/kube"
	"github.com/rmproxy/rmproxy/internal/front/yarn/hrpc"
	"github.com/rmproxy/rmproxy/internal/front/yarn/scheduler"
	"github.com/rmproxy/rmproxy/proxy"
	"github.com/rmproxy/rmproxy/test/memnet"
)

const (
	releasedNamespace   = "test-l6rpt"
	releasedJob         = releasedNamespace + "/job"
	releasedApplication = "yarn/application_1798588755539_0001"

	podCrashed = "Error: container worker exited with code 1 (node node-1)"
	pullFailed = `ImagePullBackOff: Back-off pulling image "worker:1": ErrImagePull: ` +
		`failed to pull and unpack image "worker:1": 503 Service Unavailable (node node-1)`
	launchFailed = "exit status 1: Exception from container-launch. "
)

// releasedFiles names each file of testdata/format-1-runs, with the status that it stands for.
// The first release wrote them before a real API server and a real ResourceManager, on default
// settings but for the budget. Never change them.
var releasedFiles = map[string]admission.Status{
	"kubernetes-open": {
		Name: releasedJob, State: breaker.Open, NextProbe: time.Date(2026, 12, 29, 23, 59, 19, 867e6, time.UTC),
		Admitted: 8, Starting: 2, Started: 1, Failed: 6, Budget: 7, BudgetLeft: 1, LastFailure: podCrashed,
	},
	"kubernetes-recovering": {
		Name: releasedJob, State: breaker.Recovering,
		Admitted: 8, Starting: 2, Started: 1, Failed: 6, Budget: 7, BudgetLeft: 1, LastFailure: podCrashed,
	},
	"kubernetes-exhausted": {
		Name: releasedJob, State: breaker.Exhausted,
		Admitted: 9, Starting: 2, Started: 1, Failed: 7, Budget: 7, LastFailure: podCrashed,
	},
	"kubernetes-paused": {
		Name: releasedJob, State: breaker.Paused, AfterResume: breaker.Closed,
		Admitted: 4, Starting: 2, Started: 1, Failed: 2, Budget: 7, BudgetLeft: 5, LastFailure: pullFailed,
	},
	"yarn-open": {
		Name: releasedApplication, State: breaker.Open, NextProbe: time.Date(2026, 12, 30, 0, 0, 5, 141e6, time.UTC),
		Admitted: 28, Refused: 20, Starting: 2, Started: 12, Failed: 14, Budget: 40, BudgetLeft: 26,
		LastFailure: launchFailed + "(node 127.0.0.5:39307)",
	},
	"yarn-recovering": {
		Name: releasedApplication, State: breaker.Recovering,
		Admitted: 28, Refused: 20, Started: 14, Failed: 14, Budget: 40, BudgetLeft: 26,
		LastFailure: launchFailed + "(node 127.0.0.5:39307)",
	},
	"yarn-exhausted": {
		Name: releasedApplication, State: breaker.Exhausted,
		Admitted: 29, Refused: 28, Started: 8, Failed: 21, Budget: 15,
		LastFailure: launchFailed + "(node 127.0.0.4:34861)",
	},
	"yarn-paused": {
		Name: releasedApplication, State: breaker.Paused, AfterResume: breaker.Closed,
		Admitted: 10, Refused: 12, Started: 8, Failed: 2, Budget: 40, BudgetLeft: 38,
		LastFailure: launchFailed + "(node 127.0.0.3:38687)",
	},
}

func TestReleasedFilesOpenWhole(t *testing.T) {
	eachReleasedFile(t, func(t *testing.T, name string, want admission.Status) {
		t.Helper()
		u := upgrade(t, name, silentServer)
		added := cmpopts.IgnoreFields(admission.Status{}, "AtFault", "BarredNodes", "Running", "HeldSince", "Profile")
		if diff := cmp.Diff([]admission.Status{want}, u.core.Statuses(), added, cmpopts.EquateApproxTime(time.Millisecond)); diff != "" {
			t.Errorf("status (-want +got):\n%s", diff)
		}

		written, err := os.ReadFile(u.path)
		if err != nil {
			t.Fatal(err)
		}
		had, has := leaves("", u.released), leaves("", written)
		maps.DeleteFunc(has, func(path, _ string) bool { return had[path] == "" }) // a release may add to the file
		if diff := cmp.Diff(had, has); diff != "" {
			t.Errorf("lost in being read and written (-read +written):\n%s", diff)
		}
	})
}

func TestReleasedFilesGoOnHolding(t *testing.T) {
	eachReleasedFile(t, func(t *testing.T, name string, saved admission.Status) {
		t.Helper()
		cluster := kubesim.New() // it has none of the file's pods, so their starts end
		u := upgrade(t, name, cluster)
		var m manager
		if saved.Name == releasedJob {
			m = newPodManager(t, u, cluster)
		} else {
			m = newMaster(t, u)
		}
		wantAfter := func(d time.Duration, want int) {
			t.Helper()
			if got := askFor(m, d); got != want {
				t.Fatalf("%d starts were let through, want %d: %+v", got, want, u.core.Statuses())
			}
		}

		switch saved.State {
		case breaker.Open:
			wantAfter(time.Until(saved.NextProbe)-time.Millisecond, 0)
			wantAfter(3*time.Second, 1)
		case breaker.Recovering:
			wantAfter(3*time.Second, 1)
		default:
			wantAfter(2*time.Minute, 0) // longer than any cool-down
			workload, _ := u.core.Find(saved.Name)
			if saved.State == breaker.Paused {
				workload.Resume()
			} else {
				workload.Reset()
			}
			if got := askFor(m, 3*time.Second); got < 2 {
				t.Errorf("%d starts were let through after the operator's command, want more than a probe", got)
			}
		}
	})
}

func TestReleasedBanIsLiftedOnTime(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		m := newMaster(t, upgrade(t, "yarn-paused", silentServer))
		askFor(m, time.Until(time.Date(2026, 12, 30, 0, 4, 37, 0, time.UTC)))
		if diff := cmp.Diff(map[string]bool{"127.0.0.3": true, "127.0.0.3:38687": true}, m.server.blacklist); diff != "" {
			t.Errorf("blacklist just before the ban's end (-want +got):\n%s", diff)
		}
		if askFor(m, 3*time.Second); len(m.server.blacklist) > 0 {
			t.Errorf("blacklist = %v after the ban's end", m.server.blacklist)
		}
	})
}

func eachReleasedFile(t *testing.T, test func(t *testing.T, name string, status admission.Status)) {
	t.Helper()
	for name, status := range releasedFiles {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) { test(t, name, status) })
		})
	}
}

// An upgraded is a proxy that has started from a released file, at the moment that it was saved.
type upgraded struct {
	released []byte
	path     string
	core     *admission.Core
	pods     *proxy.Proxy
	yarn     *scheduler.Front
}

// silentServer brings no news, so the starts stay as the file has them.
var silentServer = http.HandlerFunc(func(_ http.ResponseWriter, r *http.Request) { <-r.Context().Done() })

func upgrade(t *testing.T, name string, apiServer http.Handler) *upgraded {
	t.Helper()
	must := func(err error) {
		t.Helper()
		if err != nil {
			t.Fatal(err)
		}
	}
	released, err := os.ReadFile("testdata/format-1-runs/" + name + ".json")
	must(err)
	u := &upgraded{released: released, path: filepath.Join(t.TempDir(), "state.json")}
	must(os.WriteFile(u.path, released, 0o600))
	var file struct {
		SavedAt time.Time `json:"saved_at"`
	}
	must(json.Unmarshal(released, &file))
	time.Sleep(time.Until(file.SavedAt))

	cfg, err := config.Parse("test.toml", fmt.Append(nil, "breaker.budget = ", releasedFiles[name].Budget))
	must(err)
	quiet := slog.New(slog.DiscardHandler)
	u.core = admission.New(cfg.Policy, quiet)
	keeper, err := Open(u.path, u.core, slog.New(slog.NewTextHandler(t.Output(), nil)))
	must(err)
	must(os.Remove(u.path)) // so that what is there later has been written anew

	upstream := memnet.Serve(t, apiServer)
	pods, err := kube.New(kube.Options{
		Upstream: &rest.Config{Host: "http://api.invalid", Dial: upstream.Dial}, Core: u.core, WorkloadLabels: []string{"app"}, Log: quiet,
	})
	must(err)
	u.pods, err = proxy.New(pods.ProxyConfig())
	must(err)
	u.yarn = scheduler.New(scheduler.Options{
		Core: u.core, Keys: new(hrpc.Keyring), Profile: admission.Generic, Settings: scheduler.Settings(cfg.YARN.Settings), Log: quiet,
	})
	keeper.Keep(kube.Name, pods, BeforeCore)
	keeper.Keep(scheduler.Name, u.yarn, AfterCore)
	keeper.Start()
	t.Cleanup(func() { keeper.Close(); pods.Close(); u.yarn.Close() })
	synctest.Wait()
	return u
}

// leaves returns each number, string and boolean of a JSON value by its path, with times in UTC.
func leaves(path string, value json.RawMessage) map[string]string {
	var (
		object map[string]json.RawMessage
		list   []json.RawMessage
		moment time.Time
	)
	found := map[string]string{}
	switch {
	case json.Unmarshal(value, &object) == nil:
		for key, member := range object {
			maps.Copy(found, leaves(strings.TrimPrefix(path+"."+key, "."), member))
		}
	case json.Unmarshal(value, &list) == nil:
		for i, item := range list {
			maps.Copy(found, leaves(fmt.Sprintf("%s[%d]", path, i), item))
		}
	case json.Unmarshal(value, &moment) == nil:
		found[path] = moment.UTC().Format(time.RFC3339Nano)
	default:
		found[path] = string(value)
	}
	return found
}
