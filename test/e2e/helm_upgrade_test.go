package e2e

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"

	"github.com/rmproxy/rmproxy/test/await"
	"github.com/rmproxy/rmproxy/test/helm"
	"github.com/rmproxy/rmproxy/test/loopback"
	"github.com/rmproxy/rmproxy/test/rmproxy"
	"github.com/rmproxy/rmproxy/test/suite"
)

func (r *gatewayRig) withWebhook(port string) string {
	return fmt.Sprintf("webhook: {port: %s, timeoutSeconds: 30}\ngateway: {enabled: true, namespaces: [%s]}\n", port, r.jobs.Name)
}

func awaitInjection(t *testing.T, r *helm.Release) {
	t.Helper()
	await.For(t, "a pod with a sidecar", time.Minute, func() bool { return len(helmManagerPod(t, r, "true").Spec.InitContainers) > 0 })
}

func TestHelmTemplateKeepsTheCertificates(t *testing.T) {
	t.Parallel()
	r, port := newGatewayRig(t), loopback.Port()
	rendered := r.Template(t, r.withWebhook(port))
	if diff := cmp.Diff(rendered, r.Template(t, r.withWebhook(port))); diff != "" {
		t.Fatalf("two renders differ:\n%s", diff)
	}
	file := suite.TempFile(t, rendered)
	t.Cleanup(func() { r.Kubectl(t, "delete", "--wait=false", "-f", file) })
	r.Kubectl(t, "apply", "-f", file)
	r.StartPod(t, "webhook", rmproxy.Binary(t), port)
	awaitInjection(t, r.Release)
	gateway := r.start(t)
	ca, secret := r.ca(t), helmSecret(t, r.Release, "webhook")

	// The second sync finds nothing to change. One that replaces each object empties them, and is mended.
	if out := r.Kubectl(t, "apply", "-f", file); !cmp.Equal(secret, helmSecret(t, r.Release, "webhook")) || r.ca(t) != ca {
		t.Errorf("a second apply changed a certificate:\n%s", out)
	}
	r.Kubectl(t, "diff", "-f", file)
	r.Kubectl(t, "replace", "-f", file)
	await.For(t, "the same certificates", soon, func() bool { return cmp.Equal(secret, helmSecret(t, r.Release, "webhook")) && r.ca(t) == ca })
	awaitInjection(t, r.Release)
	if err := r.create(t.Context(), r.client(t, r.start(t), r.host(), ca), "data"); err != nil {
		t.Errorf("through a second pod of the gateway: %v", err)
	}

	r.Kubectl(t, "delete", "--namespace", r.Name, "secret/rmproxy-gateway")
	r.Kubectl(t, "apply", "-f", file)
	await.For(t, "a new CA, in use", soon, func() bool {
		return r.ca(t) != ca && r.create(t.Context(), r.client(t, gateway, r.host(), r.ca(t)), "data") == nil
	})
}

func TestHelmUpgradeFromTheReleasedChart(t *testing.T) {
	t.Parallel()
	old := helm.ReleasedChart(t)
	for _, mode := range []string{"--reuse-values", "--reset-values"} {
		t.Run(strings.TrimPrefix(mode, "--"), func(t *testing.T) {
			if mode == "--reset-values" {
				long(t)
			}
			t.Parallel()
			r, port := newGatewayRig(t), loopback.Port()
			values := suite.TempFile(t, r.withWebhook(port))
			r.Upgrade(t, old, "--values", values)
			ca, secret, keys := r.ca(t), helmSecret(t, r.Release, "webhook"), helmSecret(t, r.Release, "gateway")
			webhook := r.StartPod(t, "webhook", rmproxy.Binary(t), port)
			awaitInjection(t, r.Release)

			r.Upgrade(t, helm.ChartPath(t), mode, "--values", values)
			if len(helmManagerPod(t, r.Release, "true").Spec.InitContainers) == 0 {
				t.Error("after the upgrade, the old pod of the webhook injects nothing")
			}
			webhook.Kill()
			r.StartPod(t, "webhook", rmproxy.Binary(t), port)
			awaitInjection(t, r.Release)
			gateway := r.start(t)
			proxy := gateway.awaitCharge(t)
			if err := r.create(t.Context(), r.client(t, gateway, r.host(), ca), "data"); err != nil || proxy.Workload(t).Admitted != 1 {
				t.Errorf("a manager with the old CA: %v, and the gateway has %+v", err, proxy.Workloads(t))
			}
			if replicas := *r.Deployment(t, "gateway").Spec.Replicas; replicas != 2 {
				t.Errorf("the gateway has %d replicas, want 2", replicas)
			}
			proxy.Stop(t)

			r.Helm(t, "rollback", "rmproxy")
			if !cmp.Equal(secret, helmSecret(t, r.Release, "webhook")) || !cmp.Equal(keys, helmSecret(t, r.Release, "gateway")) || r.ca(t) != ca {
				t.Error("the upgrade and its rollback changed a certificate")
			}
		})
	}
}
