// Package injected gives labelled pods their sidecar, with the real webhook.
package injected

import (
	"context"
	"slices"
	"testing"
	"time"

	registrationv1 "k8s.io/api/admissionregistration/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	registrationclient "k8s.io/client-go/kubernetes/typed/admissionregistration/v1"

	"github.com/rmproxy/rmproxy/test/await"
	"github.com/rmproxy/rmproxy/test/cluster"
	"github.com/rmproxy/rmproxy/test/kubelet"
	"github.com/rmproxy/rmproxy/test/loopback"
	"github.com/rmproxy/rmproxy/test/process"
	"github.com/rmproxy/rmproxy/test/rmproxy"
)

// Image is the name of rmproxy's image in the tests.
const Image = "rmproxy:test"

// Label is all that a guide asks for.
const Label = "rmproxy/inject"

// StartWebhook runs one for the namespace, and returns once the API server calls it.
func StartWebhook(tb testing.TB, ns *cluster.Namespace, flags ...string) *rmproxy.Proxy {
	tb.Helper()
	cert := loopback.Cert(tb)
	webhook := &rmproxy.Proxy{Process: process.StartFor(tb, process.Spec{Name: "webhook", Dir: tb.TempDir(), Args: append([]string{
		rmproxy.Binary(tb), "webhook", "--listen=127.0.0.1:0", "--tls-cert", cert.CertFile, "--tls-key", cert.KeyFile, "--image", Image,
	}, flags...)})}
	tb.Cleanup(func() { webhook.Stop(tb) })

	webhooks := registrationclient.NewForConfigOrDie(ns.Admin).MutatingWebhookConfigurations()
	if _, err := webhooks.Create(tb.Context(), &registrationv1.MutatingWebhookConfiguration{
		ObjectMeta: metav1.ObjectMeta{Name: ns.Name},
		Webhooks: []registrationv1.MutatingWebhook{{
			Name:                    "inject.rmproxy.local",
			ClientConfig:            registrationv1.WebhookClientConfig{URL: new("https://" + webhook.Address(tb, "webhook") + "/inject"), CABundle: cert.PEM},
			NamespaceSelector:       &metav1.LabelSelector{MatchLabels: map[string]string{corev1.LabelMetadataName: ns.Name}},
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
		tb.Fatal(err)
	}
	tb.Cleanup(func() {
		if err := webhooks.Delete(context.WithoutCancel(tb.Context()), ns.Name, metav1.DeleteOptions{}); err != nil {
			tb.Error(err)
		}
	})
	await.For(tb, "the webhook to apply", time.Minute, func() bool {
		pod := Manager("default")
		pod.Labels[Label] = "true"
		tried, err := ns.Pods().Create(tb.Context(), pod, metav1.CreateOptions{DryRun: []string{metav1.DryRunAll}})
		if err != nil {
			tb.Fatal(err)
		}
		return Count(tried) == 1
	})
	return webhook
}

// Manager is a pod that passes the restricted Pod Security level, and that no scheduler places.
// Its one container and that one's image are both named "manager".
func Manager(account string) *corev1.Pod {
	return &corev1.Pod{
		ObjectMeta: metav1.ObjectMeta{GenerateName: "manager-", Labels: map[string]string{}},
		Spec: corev1.PodSpec{ServiceAccountName: account, SchedulerName: "none", Containers: []corev1.Container{{
			Name: "manager", Image: "manager", SecurityContext: &corev1.SecurityContext{
				RunAsNonRoot: new(true), AllowPrivilegeEscalation: new(false),
				Capabilities:   &corev1.Capabilities{Drop: []corev1.Capability{"ALL"}},
				SeccompProfile: &corev1.SeccompProfile{Type: corev1.SeccompProfileTypeRuntimeDefault},
			},
		}}},
	}
}

// Count is the number of the pod's sidecars.
func Count(pod *corev1.Pod) (n int) {
	for _, container := range slices.Concat(pod.Spec.InitContainers, pod.Spec.Containers) {
		if container.Image == Image {
			n++
		}
	}
	return n
}

// Images are the stand-ins for a manager's image of this name, and for rmproxy's.
func Images(tb testing.TB, name string, image kubelet.Image) map[string]kubelet.Image {
	tb.Helper()
	binary := rmproxy.Binary(tb)
	return map[string]kubelet.Image{
		name:  image,
		Image: func(args []string, _ map[string]string, _ string) []string { return append([]string{binary}, args...) },
	}
}
