package helm

import (
	"crypto/tls"
	"maps"
	"net"
	"net/http"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	authenticationv1 "k8s.io/api/authentication/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/util/intstr"
	"k8s.io/apimachinery/pkg/util/rand"

	"github.com/rmproxy/rmproxy/test/await"
	"github.com/rmproxy/rmproxy/test/loopback"
	"github.com/rmproxy/rmproxy/test/process"
	"github.com/rmproxy/rmproxy/test/suite"
)

// listenAddress matches where the chart's args and files tell a program to listen.
var listenAddress = regexp.MustCompile(`(["=])(?:127\.0\.0\.1)?:(\d+)`)

// Pod is the container of one of the chart's Deployments, run as a local process.
// Its args and mounted files are its own, except that mount paths lead into a
// scratch directory and that it listens on loopback.
type Pod struct {
	*process.Process

	Name string
	// Service is the address that the component's Service leads to.
	Service string

	container corev1.Container
	spec      process.Spec
	root      string
	ports     map[string]string // the local port, by the pod's
}

// Deployment reads a component's Deployment.
func (r *Release) Deployment(tb testing.TB, component string) *appsv1.Deployment {
	tb.Helper()
	return Get[appsv1.Deployment](tb, r, "/apis/apps/v1/namespaces/NS/deployments/rmproxy-"+component)
}

// StartPod runs a component with program as its image's entrypoint, and waits for its probes.
// The ports in keep are not moved to free ones.
func (r *Release) StartPod(tb testing.TB, component, program string, keep ...string) *Pod {
	tb.Helper()
	template := r.Deployment(tb, component).Spec.Template
	p := &Pod{Name: "rmproxy-" + component + "-" + rand.String(5), container: template.Spec.Containers[0], root: tb.TempDir(), ports: map[string]string{}}
	for _, port := range keep {
		p.ports[port] = port
	}
	for _, mount := range p.container.VolumeMounts {
		if err := os.MkdirAll(filepath.Join(p.root, mount.MountPath), 0o700); err != nil {
			tb.Fatal(err)
		}
		volume := template.Spec.Volumes[slices.IndexFunc(template.Spec.Volumes, func(v corev1.Volume) bool { return v.Name == mount.Name })]
		for name, data := range r.volumeFiles(tb, volume, p.localize) {
			suite.WriteFile(tb, filepath.Join(p.root, mount.MountPath, name), string(data))
		}
	}
	if account := template.Spec.ServiceAccountName; account != "" {
		// Stands for the token that the kubelet mounts, at a path that a test cannot write to.
		issued, err := r.Core.ServiceAccounts(r.Name).CreateToken(tb.Context(), account, &authenticationv1.TokenRequest{}, metav1.CreateOptions{})
		if err != nil {
			tb.Fatal(err)
		}
		suite.WriteFile(tb, filepath.Join(p.root, ".kube/config"), loopback.Kubeconfig(tb, r.URL, "token", issued.Status.Token))
	}

	spec := process.Spec{Name: component, Dir: p.root, Args: []string{program}, Env: []string{"GORACE=atexit_sleep_ms=0"}}
	for _, arg := range p.container.Args {
		spec.Args = append(spec.Args, p.localize(arg))
	}
	for _, variable := range p.container.Env {
		if from := variable.ValueFrom; from != nil {
			variable.Value = map[string]string{"metadata.name": p.Name, "status.podIP": loopback.Host}[from.FieldRef.FieldPath]
		}
		spec.Env = append(spec.Env, variable.Name+"="+variable.Value)
	}
	p.spec = spec
	p.Restart(tb)

	service := Get[corev1.Service](tb, r, "/api/v1/namespaces/NS/services/rmproxy-"+component).Spec
	if len(service.Selector) == 0 || !labels.SelectorFromSet(service.Selector).Matches(labels.Set(template.Labels)) {
		tb.Errorf("the Service selects %v, and its pod has %v", service.Selector, template.Labels)
	}
	p.Service = p.Address(tb, service.Ports[0].TargetPort.String())
	return p
}

// Restart runs the container again, once it has ended. Its volumes are as it left them.
func (p *Pod) Restart(tb testing.TB) {
	tb.Helper()
	p.Process = process.StartFor(tb, p.spec)
	p.awaitProbe(tb, p.container.ReadinessProbe)
	p.awaitProbe(tb, p.container.LivenessProbe)
}

// Address returns where the pod's port of this name or number is served.
func (p *Pod) Address(tb testing.TB, port string) string {
	tb.Helper()
	for _, declared := range p.container.Ports {
		if declared.Name == port {
			port = strconv.Itoa(int(declared.ContainerPort))
		}
	}
	if p.ports[port] == "" {
		tb.Fatalf("the port is %s, and the program is told to listen on %v", port, slices.Sorted(maps.Keys(p.ports)))
	}
	return net.JoinHostPort(loopback.Host, p.ports[port])
}

func (p *Pod) localize(text string) string {
	for _, mount := range p.container.VolumeMounts {
		text = strings.ReplaceAll(text, mount.MountPath+"/", p.root+mount.MountPath+"/")
	}
	return listenAddress.ReplaceAllStringFunc(text, func(found string) string {
		match := listenAddress.FindStringSubmatch(found)
		if p.ports[match[2]] == "" {
			p.ports[match[2]] = loopback.Port()
		}
		return match[1] + net.JoinHostPort(loopback.Host, p.ports[match[2]])
	})
}

func (r *Release) volumeFiles(tb testing.TB, volume corev1.Volume, localize func(string) string) map[string][]byte {
	tb.Helper()
	files := map[string][]byte{}
	switch {
	case volume.ConfigMap != nil:
		for name, text := range Get[corev1.ConfigMap](tb, r, "/api/v1/namespaces/NS/configmaps/"+volume.ConfigMap.Name).Data {
			files[name] = []byte(localize(text))
		}
	case volume.Secret != nil:
		data := Get[corev1.Secret](tb, r, "/api/v1/namespaces/NS/secrets/"+volume.Secret.SecretName).Data
		if len(volume.Secret.Items) == 0 {
			return data
		}
		for _, item := range volume.Secret.Items {
			files[item.Path] = data[item.Key]
		}
	}
	return files
}

func (p *Pod) awaitProbe(tb testing.TB, probe *corev1.Probe) {
	tb.Helper()
	if probe == nil {
		return
	}
	await.For(tb, "a probe of "+p.container.Name, 2*time.Minute, func() bool {
		if p.Exited() {
			tb.Fatalf("%s has exited", p.container.Name)
		}
		if probe.TCPSocket != nil {
			return p.accepts(tb, probe.TCPSocket.Port)
		}
		return p.answers(tb, probe.HTTPGet)
	})
}

func (p *Pod) accepts(tb testing.TB, port intstr.IntOrString) bool {
	tb.Helper()
	conn, err := new(net.Dialer).DialContext(tb.Context(), "tcp", p.Address(tb, port.String()))
	return err == nil && conn.Close() == nil
}

// The kubelet's probes check no certificate either.
var prober = &http.Client{
	Timeout:   10 * time.Second,
	Transport: &http.Transport{DisableKeepAlives: true, TLSClientConfig: &tls.Config{InsecureSkipVerify: true}},
}

func (p *Pod) answers(tb testing.TB, get *corev1.HTTPGetAction) bool {
	tb.Helper()
	url := strings.ToLower(string(get.Scheme)) + "://" + p.Address(tb, get.Port.String()) + get.Path
	request, err := http.NewRequestWithContext(tb.Context(), http.MethodGet, url, nil)
	if err != nil {
		tb.Fatal(err)
	}
	response, err := prober.Do(request)
	return err == nil && response.Body.Close() == nil && response.StatusCode == http.StatusOK
}
