package e2e

import (
	"bytes"
	"fmt"
	"log/slog"
	"net/http"
	"net/http/httptest"
	"testing"

	rbacv1 "k8s.io/api/rbac/v1"
	"k8s.io/client-go/rest"

	"github.com/rmproxy/rmproxy/internal/admission"
	"github.com/rmproxy/rmproxy/internal/config"
	"github.com/rmproxy/rmproxy/internal/front/kube"
	"github.com/rmproxy/rmproxy/proxy"
	"github.com/rmproxy/rmproxy/test/cluster"
)

// The front is put together here, since the program would check callers only on a listener off loopback.
func TestVerdictOfABrokenAuthorizerIsNoDenial(t *testing.T) {
	ns, log := cluster.NewNamespace(t), slog.New(slog.DiscardHandler)
	upstream := rest.AnonymousClientConfig(ns.Admin)
	upstream.BearerToken = ns.Token
	front, err := kube.New(kube.Options{Upstream: upstream, Core: admission.New(config.Default().Policy, log), Exposed: true, Log: log})
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(front.Close)
	handler, err := proxy.New(front.ProxyConfig())
	if err != nil {
		t.Fatal(err)
	}
	gateway := httptest.NewServer(handler)
	t.Cleanup(gateway.Close)

	mayRead := []rbacv1.PolicyRule{{APIGroups: []string{""}, Resources: []string{"pods"}, Verbs: []string{"get"}}}
	codes := func(account string) map[int]int {
		client := podClient{url: gateway.URL + "/api/v1/namespaces/" + ns.Name + "/pods", token: ns.NewAccount(t, account, mayRead), http: gateway.Client()}
		counts := map[int]int{}
		for i := range 40 {
			got := client.create(t.Context(), workerPod(fmt.Sprint("worker-", i)))
			if own := bytes.Contains(got.body, []byte("rmproxy: ")); own != (got.code == http.StatusServiceUnavailable) {
				t.Errorf("answer = %v, want 503 from the proxy and all else from the server", got)
			}
			counts[got.code]++
		}
		return counts
	}
	got := codes(cluster.BehindBrokenAuthorizer)
	t.Logf("measured: %d of 40 creates reached the API server", got[http.StatusInternalServerError])
	if got[http.StatusInternalServerError] == 0 || got[http.StatusServiceUnavailable] < 10 {
		t.Errorf("the answers were %v, want the server's 500 and the proxy's 503", got)
	}
	if got := codes("reader"); got[http.StatusForbidden] != 40 {
		t.Errorf("a caller who is denied got %v, want the server's 403", got)
	}
}
