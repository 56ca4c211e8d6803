package e2e

import (
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"sigs.k8s.io/yaml"

	"github.com/rmproxy/rmproxy/test/helm"
)

// everyOption is for the server to accept. No pod of it runs.
const everyOption = `
image: {repository: "registry.example:5000/team/rmproxy", tag: "1", pullPolicy: Always,
  digest: "sha256:0123456789abcdef0123456789abcdef0123456789abcdef0123456789abcdef"}
imagePullSecrets: [{name: registry}]
config: 'mode = "observe"'
secrets: [admin.token, store]
sidecar: {kind: ordinary, resources: {requests: {cpu: 0.1, memory: 64000000}, limits: {cpu: 1, memory: 1Gi}}}
webhook:
  replicas: 3
  readLimitRanges: false
  timeoutSeconds: 2
  annotations: {cert-manager.io/inject-ca-from: rmproxy/webhook}
  tls: {secretName: own}
  <<: &placement
    podAnnotations: {team: data}
    priorityClassName: system-cluster-critical
    nodeSelector: {pool: system}
    tolerations: [{key: system, operator: Exists}]
    affinity: {nodeAffinity: {preferredDuringSchedulingIgnoredDuringExecution: [{weight: 1, preference: {}}]}}
gateway: {enabled: true, replicas: 3, allNamespaces: true, config: "limiter.burst = 1", tls: {secretName: own}, <<: *placement}
fleet: {url: "rediss://store.example", name: east, rate: 600/min, burst: 5, fallbackRate: 1, secret: {name: store, caKey: ca.crt}}
podMonitor: {enabled: true, interval: 1m, labels: {release: monitoring}}
prometheusRule: {enabled: true, labels: {release: monitoring}}
dashboard: {enabled: true, labels: {grafana_dashboard: 2}}
jaeger: {enabled: true}
`

func TestHelmLint(t *testing.T) {
	t.Parallel()
	for _, values := range []string{"", everyOption} {
		if output, err := helm.Offline(t, values, "lint", "--strict"); err != nil || !strings.Contains(output, "0 chart(s) failed") {
			t.Errorf("lint: %v\n%s", err, output)
		}
	}
}

func TestHelmRefusesBadValues(t *testing.T) {
	t.Parallel()
	for values, want := range map[string]string{
		"webhook: {replica: 2}":                              "replica",
		"sidecar: {kind: init}":                              "/sidecar/kind",
		"sidecar: {resources: {limits: {memory: 1GB}}}":      "/sidecar/resources/limits/memory",
		"image: {repository: 'registry.example/rmproxy:1'}":  "/image/repository",
		"secrets: [../token]":                                "/secrets/0",
		"fleet: {rate: 0}":                                   "/fleet/rate",
		"fleet: {url: 'redis://:hunter2@store'}":             "set fleet.secret.name",
		`config: "fleet.url = 'redis://me:hunter2@store'"`:   "set fleet.secret.name",
		`config: "mode = 'observe'\n[breaker"`:               "config is not TOML: toml: line 2",
		"gateway: {enabled: true, config: 'kubernetes = 1'}": "gateway.config: kubernetes must be a table",
		"webhook: {tls: {secretName: own}}":                  "needs webhook.tls.caBundle",
	} {
		if output, err := helm.Offline(t, values, "template"); err == nil || !strings.Contains(output, want) || strings.Contains(output, "hunter2") {
			t.Errorf("with %s: got %v, want an error with %q and no password", values, err, want)
		}
	}
}

func TestHelmFitsAnOlderCluster(t *testing.T) {
	t.Parallel()
	for version, want := range map[string][]string{
		"v1.28.15-eks-1": {"--sidecar=ordinary"},
		"v1.29.0-gke.1":  {"--sidecar=native"},
		"v1.30.0":        {"--sidecar=native", "preStop"},
	} {
		output, err := helm.Offline(t, "", "template", "--kube-version", version)
		if got := regexp.MustCompile(`--sidecar=\w+|preStop`).FindAllString(output, -1); err != nil || !slices.Equal(got, want) {
			t.Errorf("for %s: got %q, %v; want %q", version, got, err, want)
		}
	}
}

// This runs alone, because the default webhook would take the labelled pods of every other test.
func TestHelmDefaults(t *testing.T) {
	r := helm.NewRelease(t)
	if notes := r.Helm(t, "install", "rmproxy", helm.ChartPath(t)); !strings.Contains(notes, `rmproxy/inject: "true"`) {
		t.Errorf("the notes do not give the label:\n%s", notes)
	}
	wantReleased(t, r, "clusterrolebindings", "clusterroles", "configmaps", "deployments", "mutatingwebhookconfigurations",
		"poddisruptionbudgets", "rolebindings", "roles", "secrets", "services")

	generation := r.Deployment(t, "webhook").Generation
	r.Helm(t, "upgrade", "rmproxy", helm.ChartPath(t))
	if r.Deployment(t, "webhook").Generation != generation {
		t.Error("an upgrade with no change replaced the webhook's pods")
	}

	r.Helm(t, "uninstall", "rmproxy")
	wantReleased(t, r)
}

func TestHelmEveryOption(t *testing.T) {
	t.Parallel()
	r := helm.NewRelease(t)
	r.InstallMonitoringCRDs(t)
	r.Apply(t, everyOption)
	wantReleased(t, r, "clusterrolebindings", "clusterroles", "configmaps", "deployments", "mutatingwebhookconfigurations",
		"poddisruptionbudgets", "rolebindings", "roles", "secrets", "services")

	webhook, gateway := r.Deployment(t, "webhook").Spec.Template, r.Deployment(t, "gateway").Spec.Template
	wantArgs := []string{
		"--image=registry.example:5000/team/rmproxy:1@sha256:" + strings.Repeat("0123456789abcdef", 4), "--image-pull-policy=Always",
		"--sidecar=ordinary", "--cpu-limit=1", "--memory-limit=1Gi", "--cpu-request=0.1", "--memory-request=64000000",
		"--secret=admin.token", "--secret=store",
	}
	if args := webhook.Spec.Containers[0].Args; !slices.Equal(args[len(args)-len(wantArgs):], wantArgs) {
		t.Errorf("the webhook's args = %q, want them to end in %q", args, wantArgs)
	}
	if mounted := webhook.Spec.AutomountServiceAccountToken; mounted == nil || *mounted {
		t.Error("the webhook has a token, and needs none")
	}
	for _, pod := range []corev1.PodTemplateSpec{webhook, gateway} {
		if s := pod.Spec; pod.Annotations["team"] != "data" || s.PriorityClassName == "" || s.NodeSelector["pool"] != "system" ||
			len(s.Tolerations) != 1 || s.Affinity == nil || len(s.ImagePullSecrets) != 1 || s.Volumes[1].Secret.SecretName != "own" {
			t.Errorf("a value is missing from %v", &pod)
		}
	}

	for name, podLabels := range map[string]labels.Set{"sidecars": {"rmproxy/inject": "true"}, "gateway": gateway.Labels} {
		monitor := helm.Get[struct {
			Metadata metav1.ObjectMeta
			Spec     struct {
				Selector            metav1.LabelSelector
				PodMetricsEndpoints []struct{ Port string }
			}
		}](t, r, "/apis/monitoring.coreos.com/v1/namespaces/NS/podmonitors/rmproxy-"+name)
		selector := labels.SelectorFromSet(monitor.Spec.Selector.MatchLabels)
		if !selector.Matches(podLabels) || selector.Matches(labels.Set(webhook.Labels)) ||
			monitor.Spec.PodMetricsEndpoints[0].Port != "rmproxy-admin" || monitor.Metadata.Labels["release"] != "monitoring" {
			t.Errorf("the PodMonitor for the %s = %+v", name, monitor)
		}
	}

	var alerts any
	if err := yaml.Unmarshal([]byte(helmFile(t, "../../prometheus/alerts.yaml")), &alerts); err != nil {
		t.Fatal(err)
	}
	rule := helm.Get[struct{ Spec any }](t, r, "/apis/monitoring.coreos.com/v1/namespaces/NS/prometheusrules/rmproxy-alerts")
	if diff := cmp.Diff(alerts, rule.Spec); diff != "" {
		t.Errorf("the PrometheusRule differs from the rules file:\n%s", diff)
	}
	if got := helmConfigMap(t, r, "rmproxy-dashboard")["rmproxy.json"]; got != helmFile(t, "../../grafana/rmproxy.json") {
		t.Errorf("the dashboard's ConfigMap differs from its file:\n%s", got)
	}

	r.Apply(t, "webhook: {enabled: false}")
	wantReleased(t, r)
}

// values.yaml is the reference, so it must show all that the schema accepts, under a comment.
func TestHelmValuesFileExplainsEveryValue(t *testing.T) {
	type schema struct{ Properties map[string]schema }
	var accepted schema
	if err := yaml.Unmarshal([]byte(helmFile(t, "values.schema.json")), &accepted); err != nil {
		t.Fatal(err)
	}
	delete(accepted.Properties, "global") // these two come from a parent chart
	delete(accepted.Properties, "enabled")
	text := helmFile(t, "values.yaml")
	for name, value := range accepted.Properties {
		table := regexp.MustCompile(`(?m)^#.*\n` + name + `:.*\n(  .*\n)*`).FindString(text)
		if table == "" {
			t.Errorf("values.yaml lacks %s, or a comment on it", name)
		}
		for key := range value.Properties {
			if !strings.Contains(table, "\n  "+key+":") {
				t.Errorf("values.yaml lacks %s.%s", name, key)
			}
		}
	}
}

// wantReleased checks which kinds of object the release has, of those that need no CRD.
func wantReleased(t *testing.T, r *helm.Release, want ...string) {
	t.Helper()
	var got []string
	for _, path := range []string{
		"/api/v1/namespaces/NS/configmaps", "/api/v1/namespaces/NS/secrets", "/api/v1/namespaces/NS/services",
		"/apis/apps/v1/namespaces/NS/deployments", "/apis/policy/v1/namespaces/NS/poddisruptionbudgets",
		"/apis/rbac.authorization.k8s.io/v1/roles", "/apis/rbac.authorization.k8s.io/v1/rolebindings",
		"/apis/rbac.authorization.k8s.io/v1/clusterroles", "/apis/rbac.authorization.k8s.io/v1/clusterrolebindings",
		"/apis/admissionregistration.k8s.io/v1/mutatingwebhookconfigurations",
	} {
		if slices.ContainsFunc(helm.Get[metav1.PartialObjectMetadataList](t, r, path).Items, func(object metav1.PartialObjectMetadata) bool {
			return object.Annotations["meta.helm.sh/release-namespace"] == r.Name
		}) {
			got = append(got, filepath.Base(path))
		}
	}
	if slices.Sort(got); !slices.Equal(got, want) {
		t.Errorf("the release has %v, want %v", got, want)
	}
}

func helmSecret(t *testing.T, r *helm.Release, component string) map[string][]byte {
	t.Helper()
	return helm.Get[corev1.Secret](t, r, "/api/v1/namespaces/NS/secrets/rmproxy-"+component).Data
}

func helmConfigMap(t *testing.T, r *helm.Release, name string) map[string]string {
	t.Helper()
	return helm.Get[corev1.ConfigMap](t, r, "/api/v1/namespaces/NS/configmaps/"+name).Data
}

// helmFile reads a file by its path from the chart.
func helmFile(t *testing.T, path string) string {
	t.Helper()
	text, err := os.ReadFile(filepath.Join(helm.Chart, path))
	if err != nil {
		t.Fatal(err)
	}
	return string(text)
}
