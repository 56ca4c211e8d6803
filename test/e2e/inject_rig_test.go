package e2e

import (
	"context"
	"fmt"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	registrationv1 "k8s.io/api/admissionregistration/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	registrationclient "k8s.io/client-go/kubernetes/typed/admissionregistration/v1"
	"sigs.k8s.io/yaml"

	"github.com/rmproxy/rmproxy/test/await"
	"github.com/rmproxy/rmproxy/test/cluster"
	"github.com/rmproxy/rmproxy/test/component"
	"github.com/rmproxy/rmproxy/test/kubelet"
	"github.com/rmproxy/rmproxy/test/loopback"
	"github.com/rmproxy/rmproxy/test/process"
	"github.com/rmproxy/rmproxy/test/rmproxy"
	"github.com/rmproxy/rmproxy/test/suite"
)

const sidecarImage = "rmproxy:test"

// restrictedContext is the least with which a container passes the restricted Pod Security level.
const restrictedContext = `{runAsNonRoot: true, allowPrivilegeEscalation: false, capabilities: {drop: [ALL]}, seccompProfile: {type: RuntimeDefault}}`

// injectRig is a namespace that enforces that level, with the account that a guide gives.
type injectRig struct {
	ns *cluster.Namespace
}

func newInjectRig(t *testing.T, account string) *injectRig {
	t.Helper()
	r := &injectRig{ns: cluster.NewNamespace(t)}
	enforce := []byte(`{"metadata": {"labels": {"pod-security.kubernetes.io/enforce": "restricted"}}}`)
	if _, err := r.ns.Core.Namespaces().Patch(t.Context(), r.ns.Name, types.MergePatchType, enforce, metav1.PatchOptions{}); err != nil {
		t.Fatal(err)
	}
	await.For(t, "Pod Security to apply", soon, func() bool {
		err := dryRun(t, r.ns)
		return err != nil && strings.Contains(err.Error(), "violates PodSecurity")
	})
	role, err := filepath.Abs("../../deploy/roles/" + account + ".yaml")
	if err == nil {
		_, err = r.kubectl(t, "apply", "-f", role)
	}
	if err != nil {
		t.Fatal(err)
	}
	await.For(t, "the role to apply", time.Minute, func() bool {
		_, err := r.kubectl(t, "auth", "can-i", "create", "pods", "--as=system:serviceaccount:"+r.ns.Name+":"+account)
		return err == nil
	})
	return r
}

func (r *injectRig) kubectl(t *testing.T, args ...string) (string, error) {
	t.Helper()
	return process.Run(process.Spec{Name: "kubectl", Dir: t.TempDir(), Args: append([]string{
		component.Kubectl.Path(t), "--server=" + r.ns.URL, "--certificate-authority=" + loopback.Cert(t).CertFile,
		"--token=" + r.ns.Admin.BearerToken, "--namespace=" + r.ns.Name,
	}, args...)}, time.Minute)
}

// startWebhook runs the real one, and returns once the API server calls it.
func (r *injectRig) startWebhook(t *testing.T, flags ...string) *rmproxy.Proxy {
	t.Helper()
	cert := loopback.Cert(t)
	webhook := &rmproxy.Proxy{Process: process.StartFor(t, process.Spec{Name: "webhook", Dir: t.TempDir(), Args: append([]string{
		rmproxy.Binary(t), "webhook", "--listen=127.0.0.1:0", "--tls-cert", cert.CertFile, "--tls-key", cert.KeyFile, "--image", sidecarImage,
	}, flags...)})}
	t.Cleanup(func() { webhook.Stop(t) })

	webhooks := registrationclient.NewForConfigOrDie(r.ns.Admin).MutatingWebhookConfigurations()
	if _, err := webhooks.Create(t.Context(), &registrationv1.MutatingWebhookConfiguration{
		ObjectMeta: metav1.ObjectMeta{Name: r.ns.Name},
		Webhooks: []registrationv1.MutatingWebhook{{
			Name:                    "inject.rmproxy.test",
			ClientConfig:            registrationv1.WebhookClientConfig{URL: new("https://" + webhook.Address(t, "webhook") + "/inject"), CABundle: cert.PEM},
			NamespaceSelector:       &metav1.LabelSelector{MatchLabels: map[string]string{corev1.LabelMetadataName: r.ns.Name}},
			FailurePolicy:           new(registrationv1.Ignore),
			TimeoutSeconds:          new(int32(30)),
			SideEffects:             new(registrationv1.SideEffectClassNone),
			AdmissionReviewVersions: []string{"v1"},
			Rules: []registrationv1.RuleWithOperations{{
				Operations: []registrationv1.OperationType{registrationv1.Create},
				Rule:       registrationv1.Rule{APIGroups: []string{""}, APIVersions: []string{"v1"}, Resources: []string{"pods"}},
			}},
		}},
	}, metav1.CreateOptions{}); err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() {
		if err := webhooks.Delete(context.WithoutCancel(t.Context()), r.ns.Name, metav1.DeleteOptions{}); err != nil {
			t.Error(err)
		}
	})
	await.For(t, "the webhook to apply", time.Minute, func() bool {
		pod := parsePod(t, labeledClient)
		pod.Spec.ServiceAccountName = "default"
		return sidecars(r.create(t, pod, metav1.DryRunAll)) == 1
	})
	return webhook
}

func (r *injectRig) create(t *testing.T, pod *corev1.Pod, dryRun ...string) *corev1.Pod {
	t.Helper()
	created, err := r.ns.Pods().Create(t.Context(), pod, metav1.CreateOptions{DryRun: dryRun})
	if err != nil {
		t.Fatal(err)
	}
	return created
}

func parsePod(t *testing.T, text string) *corev1.Pod {
	t.Helper()
	var pod corev1.Pod
	if err := yaml.UnmarshalStrict([]byte(text), &pod); err != nil {
		t.Fatal(err)
	}
	return &pod
}

// injectFile runs the command on a text, and returns the file with its output.
func injectFile(t *testing.T, text string, flags ...string) string {
	t.Helper()
	path := suite.TempFile(t, "")
	_, err := process.Run(process.Spec{Name: "inject", Dir: t.TempDir(), Args: slices.Concat(
		[]string{"sh", "-c", `exec "$@" >"$0"`, path, rmproxy.Binary(t), "inject", "--image", sidecarImage, suite.TempFile(t, text)}, flags,
	)}, time.Minute)
	if err != nil {
		t.Fatal(err)
	}
	return path
}

func sidecars(pod *corev1.Pod) (n int) {
	for _, container := range slices.Concat(pod.Spec.InitContainers, pod.Spec.Containers) {
		if container.Image == sidecarImage {
			n++
		}
	}
	return n
}

func withSidecarImage(t *testing.T, name string, image kubelet.Image) map[string]kubelet.Image {
	t.Helper()
	binary := rmproxy.Binary(t)
	return map[string]kubelet.Image{
		name:         image,
		sidecarImage: func(args []string, _ map[string]string, _ string) []string { return append([]string{binary}, args...) },
	}
}

func sidecarOf(pod *kubelet.Pod) *rmproxy.Proxy {
	return &rmproxy.Proxy{Process: pod.Container("rmproxy"), AdminURL: pod.AdminURL}
}

// wantGuarded checks that the manager's workers all passed through its sidecar, and got none themselves.
func (r *injectRig) wantGuarded(t *testing.T, pod *kubelet.Pod, workers int) {
	t.Helper()
	sidecar := sidecarOf(pod)
	await.For(t, fmt.Sprint(workers, " workers to start through the sidecar"), time.Minute, func() bool {
		all := sidecar.Workloads(t)
		return len(all) == 1 && all[0].Started >= workers
	})
	if got := sidecar.Workload(t); got.Admitted != workers || got.Refused != 0 || got.Failed != 0 {
		t.Errorf("workload = %+v, want %d admitted and none refused or failed", got, workers)
	}
	wantCreates(t, r.ns, 1+workers)
	all := 0
	for _, pod := range r.ns.ListPods(t) {
		all += sidecars(&pod)
	}
	if all != 1 {
		t.Errorf("the namespace has %d sidecars, want the manager's alone", all)
	}
}
