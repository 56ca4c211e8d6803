package e2e

import (
	"encoding/json"
	"fmt"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	admissionv1 "k8s.io/api/admission/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/rmproxy/rmproxy/internal/inject"
	"github.com/rmproxy/rmproxy/test/await"
	"github.com/rmproxy/rmproxy/test/cluster"
	"github.com/rmproxy/rmproxy/test/helm"
	"github.com/rmproxy/rmproxy/test/injected"
	"github.com/rmproxy/rmproxy/test/kubelet"
	"github.com/rmproxy/rmproxy/test/loopback"
	"github.com/rmproxy/rmproxy/test/process"
	"github.com/rmproxy/rmproxy/test/rmproxy"
	"github.com/rmproxy/rmproxy/test/suite"
)

func podOf(labels, resources string) string {
	return fmt.Sprintf("---\n{apiVersion: v1, kind: Pod, metadata: {name: manager, labels: {%s}}, spec: {containers: [\n"+
		"  {name: manager, image: manager, resources: {%s}, securityContext: %s}]}}\n", labels, resources, restrictedContext)
}

// chartRig has the chart's own webhook, with its registration and its rights.
func chartRig(t *testing.T) *injectRig {
	t.Helper()
	release, port := helm.NewRelease(t), loopback.Port()
	release.Apply(t, "{image: {tag: test}, webhook: {timeoutSeconds: 30, port: "+port+"}}")
	release.StartPod(t, "webhook", rmproxy.Binary(t), port)
	r := &injectRig{ns: release.Namespace}
	await.For(t, "the webhook to apply", time.Minute, func() bool {
		return injected.Count(r.create(t, parsePod(t, podOf(injectLabel, "")), metav1.DryRunAll)) == 1
	})
	return r
}

func (r *injectRig) mustKubectl(t *testing.T, args ...string) string {
	t.Helper()
	out, err := r.kubectl(t, args...)
	if err != nil {
		t.Fatal(err)
	}
	return out
}

// injectedPod runs the command on a text that ends in a pod, with a kubeconfig for the namespace.
func (r *injectRig) injectedPod(t *testing.T, text string, flags ...string) *corev1.Pod {
	t.Helper()
	home := t.TempDir()
	suite.WriteFile(t, filepath.Join(home, ".kube/config"), loopback.Kubeconfig(t, r.ns.URL, "token", r.ns.Admin.BearerToken))
	text = strings.Replace(text, "name: manager,", "name: manager, namespace: "+r.ns.Name+",", 1)
	out, err := process.Run(process.Spec{Name: "inject", Dir: home, Env: []string{"GORACE=atexit_sleep_ms=0"}, Args: append([]string{
		rmproxy.Binary(t), "inject", "--image", injected.Image, suite.TempFile(t, text),
	}, flags...)}, time.Minute)
	if err != nil {
		t.Fatal(err)
	}
	return parsePod(t, out[strings.LastIndex(out, "---\n"):])
}

func TestInjectKeepsThePodAdmittedAndInItsClass(t *testing.T) {
	t.Parallel()
	const (
		guaranteed = "limits: {cpu: 1, memory: 1Gi}"
		burstable  = guaranteed + ", requests: {cpu: 600m, memory: 600Mi}"
		floor      = "{type: Container, min: {cpu: 100m, memory: 128Mi}, maxLimitRequestRatio: {cpu: 4}}"
	)
	// The webhook would mend what the command got wrong, so the command has a namespace without one.
	byLabel, byCommand := chartRig(t), &injectRig{ns: cluster.NewNamespace(t)}
	for i, test := range []struct{ resources, whole, limits string }{
		{resources: guaranteed},
		{},
		{resources: guaranteed, limits: floor},
		{resources: burstable, limits: floor},
		{resources: burstable, limits: "{type: Container, min: {cpu: 600m, memory: 512Mi}}"},
		{limits: "{type: Container, max: {cpu: 150m, memory: 100Mi}}"},
		{resources: burstable, limits: "{type: Pod, max: {cpu: 1100m, memory: 1100Mi}, maxLimitRequestRatio: {cpu: 1700m}}"},
		{resources: "requests: {cpu: 2}", limits: "{type: Pod, min: {cpu: 1}}"},
		{resources: "limits: {ephemeral-storage: 1Gi}", limits: "{type: Container, maxLimitRequestRatio: {ephemeral-storage: 2}}"},
		{whole: "resources: {" + guaranteed + "}, ", limits: "{type: Container, max: {cpu: 800m}}"},
	} {
		pod := func(labels string) string {
			return strings.Replace(podOf(labels, test.resources), "spec: {", "spec: {"+test.whole, 1)
		}
		// The server reads LimitRanges from a cache. The default for this resource shows when it has the new one.
		marker := corev1.ResourceName(fmt.Sprint("rmproxy.test/case-", i))
		limits := fmt.Sprintf("{apiVersion: v1, kind: LimitRange, metadata: {name: a}, spec: {limits: [%s]}}\n", test.limits)
		marks := fmt.Sprintf("---\n{apiVersion: v1, kind: LimitRange, metadata: {name: b}, spec: {limits: [{type: Container, default: {%s: 1}}]}}", marker)
		plain, without := parsePod(t, pod("")), new(corev1.Pod)
		for _, r := range []*injectRig{byLabel, byCommand} {
			r.mustKubectl(t, "apply", "-f", suite.TempFile(t, limits+marks))
			await.For(t, "the LimitRange to apply", time.Minute, func() bool {
				without, _ = r.ns.Pods().Create(t.Context(), plain, metav1.CreateOptions{DryRun: []string{metav1.DryRunAll}})
				return strings.Contains(without.Annotations["kubernetes.io/limit-ranger"], string(marker))
			})
		}
		for way, with := range map[string]*corev1.Pod{
			"by label":         byLabel.create(t, parsePod(t, pod(injectLabel)), metav1.DryRunAll),
			"from the file":    byCommand.create(t, byCommand.injectedPod(t, limits+pod("")), metav1.DryRunAll),
			"from the cluster": byCommand.create(t, byCommand.injectedPod(t, pod(""), "--read-limit-ranges", "--sidecar=ordinary"), metav1.DryRunAll),
			"mended":           byLabel.create(t, byLabel.injectedPod(t, pod("")), metav1.DryRunAll),
		} {
			onDisk := slices.ContainsFunc(with.Spec.Volumes, func(v corev1.Volume) bool {
				return v.EmptyDir != nil && v.EmptyDir.Medium != corev1.StorageMediumMemory
			})
			if injected.Count(with) != 1 || with.Status.QOSClass != without.Status.QOSClass || onDisk {
				t.Errorf("%+v, %s: want a sidecar, the class %s and no emptyDir on disk, got %v", test, way, without.Status.QOSClass, with)
			}
		}
	}
}

// The other webhook is called after the chart's, drops the field that it does not know, and copies the token's mount.
func TestInjectOutlastsALaterWebhook(t *testing.T) {
	t.Parallel()
	r := chartRig(t)
	var sawSidecar atomic.Bool
	other := httptest.NewUnstartedServer(http.HandlerFunc(func(w http.ResponseWriter, request *http.Request) {
		var review admissionv1.AdmissionReview
		var pod corev1.Pod
		if json.NewDecoder(request.Body).Decode(&review) != nil || json.Unmarshal(review.Request.Object.Raw, &pod) != nil || injected.Count(&pod) == 0 {
			return
		}
		sawSidecar.Store(true)
		patch := fmt.Sprintf(`[{"op": "remove", "path": "/spec/initContainers/0/restartPolicy"},
			{"op": "copy", "from": "/spec/containers/0", "path": "/spec/initContainers/0"},
			{"op": "remove", "path": "/spec/initContainers/0/env"}, {"op": "replace", "path": "/spec/initContainers/0/name", "value": "mesh"},
			{"op": "replace", "path": "/spec/initContainers/0/volumeMounts", "value": [{"name": %q, "mountPath": %q}]}]`,
			tokenMount(pod.Spec.Containers[0]).Name, inject.AccountDir)
		review.Response = &admissionv1.AdmissionResponse{UID: review.Request.UID, Allowed: true, Patch: []byte(patch), PatchType: new(admissionv1.PatchTypeJSONPatch)}
		w.Header().Set("Content-Type", "application/json")
		_ = json.NewEncoder(w).Encode(review)
	}))
	other.TLS = loopback.Cert(t).ServerTLS()
	other.StartTLS()
	defer other.Close()
	ca, _ := json.Marshal(loopback.Cert(t).PEM)
	r.mustKubectl(t, "apply", "-f", suite.TempFile(t, fmt.Sprintf(`{apiVersion: admissionregistration.k8s.io/v1, kind: MutatingWebhookConfiguration,
		metadata: {name: zzz-%[1]s}, webhooks: [{name: older.rmproxy.test, admissionReviewVersions: [v1], sideEffects: None, failurePolicy: Ignore,
		clientConfig: {url: %q, caBundle: %s}, namespaceSelector: {matchLabels: {kubernetes.io/metadata.name: %[1]s}},
		rules: [{operations: [CREATE], apiGroups: [""], apiVersions: [v1], resources: [pods]}]}]}`, r.ns.Name, other.URL, ca)))
	defer r.mustKubectl(t, "delete", "mutatingwebhookconfiguration", "zzz-"+r.ns.Name)

	var pod *corev1.Pod
	await.For(t, "the other webhook to apply", time.Minute, func() bool {
		pod = r.create(t, parsePod(t, podOf(injectLabel, "")), metav1.DryRunAll)
		return sawSidecar.Load()
	})
	if c := pod.Spec.InitContainers; len(c) != 2 || c[1].RestartPolicy == nil || !strings.HasPrefix(tokenMount(c[0]).Name, "kube-api-access-") {
		t.Errorf("want the real token in the other's container, and then a native sidecar, in %v", pod)
	}
}

func tokenMount(c corev1.Container) corev1.VolumeMount {
	return c.VolumeMounts[slices.IndexFunc(c.VolumeMounts, func(m corev1.VolumeMount) bool { return m.MountPath == inject.AccountDir })]
}

// With no webhook to mend it, the copy must itself hold a token, and each new one.
func TestInjectLeavesATokenForACopierOfItsMount(t *testing.T) {
	r := &injectRig{ns: cluster.NewNamespace(t)}
	text, err := os.ReadFile(injectFile(t, podOf("", "")))
	if err != nil {
		t.Fatal(err)
	}
	spec := parsePod(t, string(text))
	spec.Spec.Containers = append(spec.Spec.Containers,
		corev1.Container{Name: "copier", Image: "copier", VolumeMounts: []corev1.VolumeMount{tokenMount(spec.Spec.Containers[0])}})
	script := func(text string) kubelet.Image {
		return func([]string, map[string]string, string) []string {
			return []string{"sh", "-ec", text, inject.AccountDir + "/token"}
		}
	}
	images := injected.Images(t, "manager", script("true"))
	images["copier"] = script(`first=$(cat $0); test "$first"; echo has a token; while [ "$(cat $0)" = "$first" ]; do sleep 0.2; done; test -s $0`)
	pod := kubelet.RunPod(t, r.ns, r.create(t, spec), images)
	await.For(t, "the copier to read a token", soon, func() bool { return strings.Contains(pod.Container("copier").Log(), "has a token") })
	pod.Sync(t)
	if code, err := pod.Container("copier").Wait(time.Minute); code != 0 || err != nil {
		t.Errorf("waiting for the new token, the copier ended with code %d: %v", code, err)
	}
}

func TestInjectWebhookObeysOrNamesMisplacedSettings(t *testing.T) {
	t.Parallel()
	r := chartRig(t)
	const noEffect = "Warning: rmproxy: the %s has no effect here"
	for file, want := range map[string]string{
		deploymentOf("a", observeAnnotation, injectLabel):                                                       fmt.Sprintf(noEffect, "annotation rmproxy/config"),
		deploymentOf("a", "labels: {"+injectLabel+"}", ""):                                                      fmt.Sprintf(noEffect, "label rmproxy/inject"),
		strings.Replace(podOf(injectLabel, ""), "labels", "annotations", 1):                                     "image: " + injected.Image,
		podOf(`rmproxy/Inject: "true"`, ""):                                                                     "image: " + injected.Image,
		podOf(`rmproxy/inject: "True"`, ""):                                                                     "image: " + injected.Image,
		podOf(injectLabel+", rmproxy/manager: Flink", ""):                                                       "--manager=flink",
		`{apiVersion: v1, kind: Namespace, metadata: {name: ` + r.ns.Name + `, labels: {` + injectLabel + `}}}`: fmt.Sprintf(noEffect, "label rmproxy/inject"),
	} {
		if out := r.mustKubectl(t, "apply", "--dry-run=server", "--output=yaml", "-f", suite.TempFile(t, file)); !strings.Contains(out, want) {
			t.Errorf("want %q for %s, got:\n%s", want, file, out)
		}
	}
	r.mustKubectl(t, "apply", "--dry-run=server", "--warnings-as-errors", "-f", suite.TempFile(t, deploymentOf("a", "labels: {"+injectLabel+"}", injectLabel)))
}
