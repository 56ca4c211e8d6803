// Package jupyterhub runs a real Hub with KubeSpawner, and spawns servers through its API.
package jupyterhub

import (
	"bufio"
	"context"
	"crypto/rand"
	_ "embed"
	"encoding/json"
	"fmt"
	"net/http"
	"net/http/httptest"
	"path/filepath"
	"strings"
	"sync"
	"testing"
	"time"

	rbacv1 "k8s.io/api/rbac/v1"

	"github.com/rmproxy/rmproxy/test/await"
	"github.com/rmproxy/rmproxy/test/cluster"
	"github.com/rmproxy/rmproxy/test/compare"
	"github.com/rmproxy/rmproxy/test/component"
	"github.com/rmproxy/rmproxy/test/loopback"
	"github.com/rmproxy/rmproxy/test/process"
	"github.com/rmproxy/rmproxy/test/suite"
)

// A Profile is what a user chooses to spawn.
type Profile string

// The profiles differ in their image.
const (
	Good   Profile = "good"
	Broken Profile = "broken"
)

// Image is the profile's.
func (p Profile) Image() string { return "notebook:" + string(p) }

//go:embed jupyterhub_config.py
var config string

// stockRules are those of the Hub's chart, which has no patch.
var stockRules = []rbacv1.PolicyRule{
	{
		APIGroups: []string{""}, Resources: []string{"pods", "persistentvolumeclaims", "secrets", "services"},
		Verbs: []string{"get", "watch", "list", "create", "delete"},
	},
	{APIGroups: []string{""}, Resources: []string{"events"}, Verbs: []string{"get", "watch", "list"}},
}

// booting keeps Hubs from starving those that are at work already: a create has only 3 s.
var booting sync.Mutex

// Hub is a running JupyterHub.
type Hub struct {
	*process.Process

	url, token string
}

// Start runs a Hub until the test ends. One listener answers for all its notebooks, whose pods have the loopback address.
func Start(tb testing.TB, ns *cluster.Namespace, side compare.Side) *Hub {
	tb.Helper()
	program, configFile := component.JupyterHub.Path(tb), filepath.Join(tb.TempDir(), "jupyterhub_config.py")
	notebooks := httptest.NewServer(http.HandlerFunc(func(http.ResponseWriter, *http.Request) {}))
	tb.Cleanup(notebooks.Close)
	suite.WriteFile(tb, configFile, config)

	booting.Lock()
	defer booting.Unlock()
	h := &Hub{url: "http://" + loopback.Address(), token: rand.Text()}
	h.Process = side.Start(tb, ns, stockRules, process.Spec{
		Args: []string{program, "--config", configFile},
		Env: []string{
			"HUB_URL=" + h.url, "HUB_TOKEN=" + h.token, "HUB_NAMESPACE=" + ns.Name,
			"HUB_NOTEBOOK_PORT=" + notebooks.URL[strings.LastIndexByte(notebooks.URL, ':')+1:],
		},
	})
	await.For(tb, "the Hub", 3*time.Minute, func() bool { return h.Exited() || strings.Contains(h.Log(), "JupyterHub is now running") })
	if h.Exited() {
		tb.Fatal("the Hub has exited")
	}
	return h
}

// A Spawn is what a user's progress page has shown by its end.
type Spawn struct {
	Ready bool
	Page  string
}

// Spawn makes a user, asks for their server, and follows its progress to the end.
func (h *Hub) Spawn(ctx context.Context, user string, profile Profile) (Spawn, error) {
	for _, step := range []struct{ path, body string }{{user, ""}, {user + "/server", fmt.Sprintf(`{"profile": %q}`, profile)}} {
		response, err := h.call(ctx, http.MethodPost, step.path, step.body)
		if err != nil {
			return Spawn{}, err
		}
		_ = response.Body.Close()
	}
	response, err := h.call(ctx, http.MethodGet, user+"/server/progress", "")
	if err != nil {
		return Spawn{}, err
	}
	defer response.Body.Close()
	var page strings.Builder
	for lines := bufio.NewScanner(response.Body); lines.Scan(); {
		data, isEvent := strings.CutPrefix(lines.Text(), "data: ")
		if !isEvent {
			continue
		}
		var event struct {
			Message string `json:"message"`
			Ready   bool   `json:"ready"`
			Failed  bool   `json:"failed"`
		}
		if err := json.Unmarshal([]byte(data), &event); err != nil {
			return Spawn{}, err
		}
		if page.WriteString(event.Message + "\n"); event.Ready || event.Failed {
			return Spawn{Ready: event.Ready, Page: page.String()}, nil
		}
	}
	return Spawn{}, fmt.Errorf("the progress of %s has no end:\n%s", user, page.String())
}

func (h *Hub) call(ctx context.Context, method, path, body string) (*http.Response, error) {
	request, err := http.NewRequestWithContext(ctx, method, h.url+"/hub/api/users/"+path, strings.NewReader(body))
	if err != nil {
		return nil, err
	}
	request.Header.Set("Authorization", "token "+h.token)
	response, err := (&http.Client{Timeout: 3 * time.Minute, Transport: &http.Transport{DisableKeepAlives: true}}).Do(request)
	if err == nil && response.StatusCode >= http.StatusBadRequest {
		_ = response.Body.Close()
		return nil, fmt.Errorf("%s %s: %s", method, path, response.Status)
	}
	return response, err
}
