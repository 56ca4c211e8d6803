// Package helm runs the real helm on the chart, and the chart's pods as local processes.
package helm

import (
	"encoding/json"
	"path/filepath"
	"strings"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/rmproxy/rmproxy/test/cluster"
	"github.com/rmproxy/rmproxy/test/component"
	"github.com/rmproxy/rmproxy/test/loopback"
	"github.com/rmproxy/rmproxy/test/process"
	"github.com/rmproxy/rmproxy/test/suite"
)

// Chart is the chart's directory, as seen from test/e2e.
const Chart = "../../deploy/helm/rmproxy"

// Offline runs a command that needs no cluster, such as lint or template, on the chart with these values.
func Offline(tb testing.TB, values string, command ...string) (string, error) {
	tb.Helper()
	return run(tb, tb.TempDir(), append(command, chartWith(tb, values)...))
}

// Release is the release "rmproxy" in one test's namespace.
type Release struct {
	*cluster.Namespace

	home string // keeps helm's cache of the server's resources
}

// NewRelease prepares a release, which is uninstalled when the test ends.
func NewRelease(tb testing.TB) *Release {
	tb.Helper()
	component.Helm.Path(tb)
	r := &Release{Namespace: cluster.NewNamespace(tb), home: tb.TempDir()}
	suite.WriteFile(tb, filepath.Join(r.home, ".kube/config"), loopback.Kubeconfig(tb, r.URL, "token", r.Admin.BearerToken))
	tb.Cleanup(func() { r.Helm(tb, "uninstall", "rmproxy", "--ignore-not-found") })

	// "warn" is for Deployments, whose pods no controller makes here.
	const restricted = `{"metadata": {"labels": {"pod-security.kubernetes.io/warn": "restricted", "pod-security.kubernetes.io/enforce": "restricted"}}}`
	if err := r.Core.RESTClient().Patch("application/merge-patch+json").Resource("namespaces").Name(r.Name).
		Body([]byte(restricted)).Do(tb.Context()).Error(); err != nil {
		tb.Fatal(err)
	}
	return r
}

// Helm runs a command on the namespace. A warning fails the test, since that is
// how the server tells of an unknown field or of a pod that is not restricted.
func (r *Release) Helm(tb testing.TB, command ...string) string {
	tb.Helper()
	output, err := run(tb, r.home, append(command, "--namespace", r.Name))
	if err != nil {
		tb.Fatal(err)
	}
	if strings.Contains(strings.ToLower(output), "warning") {
		tb.Errorf("helm %s gave a warning:\n%s", command[0], output)
	}
	return output
}

// Apply installs or upgrades the release with these values, and returns its notes.
func (r *Release) Apply(tb testing.TB, values string) string {
	tb.Helper()
	return r.Upgrade(tb, append(chartWith(tb, values), "--reset-values")...)
}

// confined adds two flags to a command. All tests share the API server, so the webhook is kept to the
// release's namespace. No network has cluster IPs here, so every Service leads to loopback instead.
func (r *Release) confined(command ...string) []string {
	return append(command,
		"--set", `webhook.namespaceSelector.matchLabels.kubernetes\.io/metadata\.name=`+r.Name,
		"--post-renderer", "sed", "--post-renderer-args", `s/^  type: ClusterIP$/  type: ExternalName\n  externalName: `+loopback.Host+"/")
}

// Template returns what Argo CD would apply: a render that cannot see the cluster.
func (r *Release) Template(tb testing.TB, values string) string {
	tb.Helper()
	output, err := Offline(tb, values, r.confined("template", "--namespace", r.Name, "--name-template", "rmproxy")...)
	if err != nil {
		tb.Fatal(err)
	}
	return output
}

// Kubectl runs a command as the admin.
func (r *Release) Kubectl(tb testing.TB, command ...string) string {
	tb.Helper()
	output, err := process.Run(process.Spec{Name: "kubectl", Dir: r.home, Args: append([]string{component.Kubectl.Path(tb)}, command...)}, 3*time.Minute)
	if err != nil {
		tb.Fatal(err)
	}
	return output
}

// Upgrade is Apply for any chart and flags.
func (r *Release) Upgrade(tb testing.TB, args ...string) string {
	tb.Helper()
	notes := r.Helm(tb, append(r.confined("upgrade", "--install", "rmproxy"), args...)...)
	for _, service := range Get[corev1.ServiceList](tb, r, "/api/v1/namespaces/NS/services").Items {
		if service.Spec.ExternalName != loopback.Host {
			tb.Fatalf("the Service %s does not lead to loopback", service.Name)
		}
	}
	return notes
}

// Get reads the object at a path of the API, in which NS stands for the release's namespace.
func Get[T any](tb testing.TB, r *Release, path string) *T {
	tb.Helper()
	object := new(T)
	data, err := r.Core.RESTClient().Get().AbsPath(strings.ReplaceAll(path, "NS", r.Name)).DoRaw(tb.Context())
	if err == nil {
		err = json.Unmarshal(data, object)
	}
	if err != nil {
		tb.Fatalf("GET %s: %v", path, err)
	}
	return object
}

// ChartPath is Chart for a program that runs elsewhere.
func ChartPath(tb testing.TB) string {
	tb.Helper()
	path, err := filepath.Abs(Chart)
	if err != nil {
		tb.Fatal(err)
	}
	return path
}

func chartWith(tb testing.TB, values string) []string {
	tb.Helper()
	file := filepath.Join(tb.TempDir(), "values.yaml")
	suite.WriteFile(tb, file, values)
	return []string{ChartPath(tb), "--values", file}
}

func run(tb testing.TB, home string, args []string) (string, error) {
	tb.Helper()
	return process.Run(process.Spec{Name: "helm", Dir: home, Args: append([]string{component.Helm.Path(tb)}, args...)}, 3*time.Minute)
}
