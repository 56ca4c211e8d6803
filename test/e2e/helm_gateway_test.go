package e2e

import (
	"crypto/tls"
	"crypto/x509"
	"fmt"
	"strings"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	rbacv1 "k8s.io/api/rbac/v1"
	coreclient "k8s.io/client-go/kubernetes/typed/core/v1"
	"k8s.io/client-go/rest"

	"github.com/rmproxy/rmproxy/test/await"
	"github.com/rmproxy/rmproxy/test/cluster"
	"github.com/rmproxy/rmproxy/test/helm"
	"github.com/rmproxy/rmproxy/test/kubelet"
	"github.com/rmproxy/rmproxy/test/rmproxy"
)

func TestHelmGateway(t *testing.T) {
	t.Parallel()
	r, jobs := helm.NewRelease(t), cluster.NewNamespace(t)
	values := fmt.Sprintf(`
webhook: {enabled: false}
config: |
  kubernetes.workload_labels = ["team"]
  breaker = { failures = 2, cooldown = "1h", hold = false }
gateway:
  enabled: true
  namespaces: [%s]
`, jobs.Name)
	host := "rmproxy-gateway." + r.Name + ".svc"
	if notes := r.Apply(t, values); !strings.Contains(notes, "https://"+host) {
		t.Errorf("the notes do not give the address:\n%s", notes)
	}
	wantReleased(t, r, "configmaps", "deployments", "rolebindings", "roles", "secrets", "services")
	role := helm.Get[rbacv1.Role](t, r, "/apis/rbac.authorization.k8s.io/v1/namespaces/"+jobs.Name+"/roles/rmproxy."+r.Name)
	if got, want := fmt.Sprint(role.Rules), "[{[list watch patch] [] [pods] [] []} {[list patch] [batch] [jobs] [] []} {[create list] [] [events] [] []} {[get] [] [pods/log] [] []}]"; got != want {
		t.Errorf("the gateway's rights = %s, want %s", got, want)
	}

	gateway := r.StartPod(t, "gateway", rmproxy.Binary(t))
	proxy := &rmproxy.Proxy{Process: gateway.Process, AdminURL: "http://" + gateway.Address(t, "rmproxy-admin")}
	caPath := "/api/v1/namespaces/" + jobs.Name + "/configmaps/rmproxy." + r.Name + "-ca"
	ca := helm.Get[corev1.ConfigMap](t, r, caPath).Data["ca.crt"]
	client := coreclient.NewForConfigOrDie(&rest.Config{
		Host: "https://" + gateway.Service, BearerToken: jobs.Token, Timeout: time.Minute,
		TLSClientConfig: rest.TLSClientConfig{ServerName: host, CAData: []byte(ca)},
	})
	create := func() error {
		return client.RESTClient().Post().Namespace(jobs.Name).Resource("pods").MaxRetries(0).
			Body(restrictedHelmPod(map[string]string{"team": "data"})).Do(t.Context()).Error()
	}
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
	r.Apply(t, strings.Replace(values, "failures = 2", "failures = 3", 1)+"  tls: {extraNames: [gateway.example]}")
	if r.Deployment(t, "gateway").Generation != generation {
		t.Error("changes that reload in place replaced the gateway's pod")
	}
	secret := helmSecret(t, r, "gateway")
	pair, err := tls.X509KeyPair(secret["tls.crt"], secret["tls.key"])
	if err != nil {
		t.Fatal(err)
	}
	trusted := x509.NewCertPool()
	trusted.AppendCertsFromPEM([]byte(ca))
	if _, err := pair.Leaf.Verify(x509.VerifyOptions{DNSName: "gateway.example", Roots: trusted}); err != nil {
		t.Errorf("a client with the old CA cannot use the new name: %v", err)
	}

	r.Apply(t, strings.Replace(values, `"team"`, `"app"`, 1))
	if r.Deployment(t, "gateway").Generation == generation {
		t.Error("a key that is read only at the start did not replace the gateway's pod")
	}
	proxy.Stop(t)
}
