package e2e

import (
	"context"
	"fmt"
	"net/http"
	"slices"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	coreclient "k8s.io/client-go/kubernetes/typed/core/v1"
	"k8s.io/client-go/rest"

	"github.com/rmproxy/rmproxy/test/await"
	"github.com/rmproxy/rmproxy/test/cluster"
	"github.com/rmproxy/rmproxy/test/helm"
	"github.com/rmproxy/rmproxy/test/loopback"
	"github.com/rmproxy/rmproxy/test/rmproxy"
)

// A gatewayRig is a release, and a namespace whose managers use its gateway.
type gatewayRig struct {
	*helm.Release

	jobs *cluster.Namespace
}

func newGatewayRig(t *testing.T) *gatewayRig {
	t.Helper()
	return &gatewayRig{helm.NewRelease(t), cluster.NewNamespace(t)}
}

func (r *gatewayRig) host() string { return "rmproxy-gateway." + r.Name + ".svc" }

func (r *gatewayRig) ca(t *testing.T) string {
	t.Helper()
	return helm.Get[corev1.ConfigMap](t, r.Release, "/api/v1/namespaces/"+r.jobs.Name+"/configmaps/rmproxy."+r.Name+"-ca").Data["ca.crt"]
}

func (r *gatewayRig) start(t *testing.T) gatewayPod {
	t.Helper()
	pod := r.StartPod(t, "gateway", rmproxy.Binary(t))
	return gatewayPod{pod, "http://" + pod.Address(t, "rmproxy-admin")}
}

// client is a manager whose connection the Service has given to this pod.
func (r *gatewayRig) client(t *testing.T, pod gatewayPod, host, ca string) rest.Interface {
	t.Helper()
	client, err := coreclient.NewForConfig(&rest.Config{
		Host: "https://" + pod.Service, BearerToken: r.jobs.Token, Timeout: time.Minute, QPS: -1,
		TLSClientConfig: rest.TLSClientConfig{ServerName: host, CAData: []byte(ca)},
	})
	if err != nil {
		t.Fatal(err)
	}
	return client.RESTClient()
}

// create asks once.
func (r *gatewayRig) create(ctx context.Context, client rest.Interface, team string) error {
	return client.Post().Namespace(r.jobs.Name).Resource("pods").MaxRetries(0).Body(restrictedHelmPod(map[string]string{"team": team})).Do(ctx).Error()
}

// keepCreating has four clients make pods, of which none may fail. stop returns how long each create took.
func (r *gatewayRig) keepCreating(t *testing.T, client rest.Interface, team string) (stop func() []time.Duration) {
	t.Helper()
	var stopped atomic.Bool
	var creating sync.WaitGroup
	waits := make([][]time.Duration, 4)
	for i := range waits {
		creating.Go(func() {
			for ; !stopped.Load() && len(waits[i]) < 100; time.Sleep(time.Duration(i+2) * 150 * time.Millisecond) {
				began := time.Now()
				if err := r.create(context.WithoutCancel(t.Context()), client, team); err != nil {
					t.Errorf("a create of %s: %v", team, err)
					return
				}
				waits[i] = append(waits[i], time.Since(began))
			}
		})
	}
	stop = func() []time.Duration {
		stopped.Store(true)
		creating.Wait()
		return slices.Concat(waits...)
	}
	t.Cleanup(func() { stop() })
	return stop
}

type gatewayPod struct {
	*helm.Pod

	adminURL string
}

func (p gatewayPod) proxy() *rmproxy.Proxy {
	return &rmproxy.Proxy{Process: p.Process, AdminURL: p.adminURL}
}

func (p gatewayPod) awaitCharge(t *testing.T) *rmproxy.Proxy {
	t.Helper()
	await.For(t, fmt.Sprint(p.Name, " to take charge"), time.Minute, func() bool {
		if p.proxy().Logged("this pod is in charge") == 0 {
			return false
		}
		code, _ := loopback.Get(t, p.adminURL+"/readyz")
		return code == http.StatusOK
	})
	return p.proxy()
}
