package e2e

import (
	"fmt"
	"strings"
	"testing"
	"time"

	rbacv1 "k8s.io/api/rbac/v1"

	"github.com/rmproxy/rmproxy/test/await"
	"github.com/rmproxy/rmproxy/test/helm"
	"github.com/rmproxy/rmproxy/test/kubelet"
)

func TestHelmGateway(t *testing.T) {
	t.Parallel()
	r := newGatewayRig(t)
	jobs := r.jobs
	values := fmt.Sprintf(`
webhook: {enabled: false}
config: |
  kubernetes.workload_labels = ["team"]
  breaker = { failures = 2, cooldown = "1h", hold = false }
gateway:
  enabled: true
  namespaces: [%s]
`, jobs.Name)
	if notes := r.Apply(t, values); !strings.Contains(notes, "https://"+r.host()) {
		t.Errorf("the notes do not give the address:\n%s", notes)
	}
	wantReleased(t, r.Release, "configmaps", "deployments", "poddisruptionbudgets", "rolebindings", "roles", "secrets", "services")
	role := helm.Get[rbacv1.Role](t, r.Release, "/apis/rbac.authorization.k8s.io/v1/namespaces/"+jobs.Name+"/roles/rmproxy."+r.Name)
	if got, want := fmt.Sprint(role.Rules), "[{[list watch patch] [] [pods] [] []} {[list patch] [batch] [jobs] [] []} {[create list] [] [events] [] []} {[get] [] [pods/log] [] []}]"; got != want {
		t.Errorf("the gateway's rights = %s, want %s", got, want)
	}

	gateway := r.start(t)
	proxy, ca := gateway.awaitCharge(t), r.ca(t)
	client := r.client(t, gateway, r.host(), ca)
	create := func() error { return r.create(t.Context(), client, "data") }
	for range 2 {
		if err := create(); err != nil {
			t.Fatal(err)
		}
	}
	node := kubelet.Start(t, jobs, kubelet.Crash)
	await.For(t, "the gateway to see the failures", time.Minute, func() bool { return proxy.Workload(t).State == "open" })
	node.SetFault(kubelet.None)
	if err := create(); err != nil || len(parkedPods(t, jobs)) != 1 {
		t.Errorf("in the cool-down: %v, want a parked pod", err)
	}
	proxy.Operate(t, jobs.Name+"/data", "reset")
	awaitHealthy(t, node, 1)

	generation := r.Deployment(t, "gateway").Generation
	r.Apply(t, strings.Replace(values, "failures = 2", "failures = 3", 1))
	if r.Deployment(t, "gateway").Generation != generation {
		t.Error("changes that reload in place replaced the gateway's pod")
	}

	r.Apply(t, strings.Replace(values, `"team"`, `"app"`, 1))
	if r.Deployment(t, "gateway").Generation == generation {
		t.Error("a key that is read only at the start did not replace the gateway's pod")
	}

	r.Apply(t, values+"  tls: {extraNames: [gateway.example]}")
	second := r.start(t)
	if err := r.create(t.Context(), r.client(t, second, "gateway.example", ca), "data"); err != nil {
		t.Errorf("a client with the old CA cannot use the new name: %v", err)
	}
	second.proxy().Stop(t)
	proxy.Stop(t)
}
