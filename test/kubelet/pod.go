package kubelet

import (
	"encoding/json"
	"slices"
	"strings"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/rmproxy/rmproxy/test/await"
	"github.com/rmproxy/rmproxy/test/cluster"
	"github.com/rmproxy/rmproxy/test/jvm"
	"github.com/rmproxy/rmproxy/test/loopback"
	"github.com/rmproxy/rmproxy/test/process"
)

// The ports that every injected pod has.
const (
	proxyPort = "7470"
	adminPort = "7471"
)

// An Image stands in for an entry point: it turns a container's args into a local command.
// That may add to env, and keeps temporary files in dir.
type Image func(args []string, env map[string]string, dir string) []string

// A Pod runs each container of a manager's pod from its own args, env and mounts. Pods share
// the host's network here, so the sidecar's two ports are swapped for free ones on loopback
// wherever the pod names them. Nothing else is changed.
type Pod struct {
	AdminURL string

	ns        *cluster.Namespace
	pod       *corev1.Pod
	images    map[string]Image
	ports     *strings.Replacer
	volumes   map[string]string // the directory of each, by name
	processes map[string]*process.Process
}

// RunPod starts the containers in the kubelet's order, and waits where the kubelet would.
func RunPod(tb testing.TB, ns *cluster.Namespace, pod *corev1.Pod, images map[string]Image) *Pod {
	tb.Helper()
	needNamespaces(tb)
	proxy, admin := loopback.Port(), loopback.Port()
	p := &Pod{
		AdminURL: "http://" + loopback.Host + ":" + admin, ns: ns, pod: pod, images: images,
		volumes: map[string]string{}, processes: map[string]*process.Process{},
		// A port is matched without its host, since a properties file escapes the colon between them.
		ports: strings.NewReplacer(
			":"+proxyPort, ":"+proxy, "_PORT="+proxyPort, "_PORT="+proxy,
			"=:"+adminPort, "="+loopback.Host+":"+admin, ":"+adminPort, ":"+admin),
	}
	for _, volume := range pod.Spec.Volumes {
		p.volumes[volume.Name] = tb.TempDir()
	}
	p.Sync(tb)
	for _, container := range p.containers() {
		p.Start(tb, container.Name)
	}
	return p
}

// RunJVMPod is RunPod for a manager that must boot in its turn, until booted is true.
func RunJVMPod(tb testing.TB, ns *cluster.Namespace, pod *corev1.Pod, images map[string]Image, booted func() bool) (p *Pod) {
	tb.Helper()
	jvm.InTurn(func() {
		p = RunPod(tb, ns, pod, images)
		await.For(tb, pod.Name+" to boot", 3*time.Minute, func() bool {
			for name, container := range p.processes {
				if container.Exited() {
					tb.Fatalf("%s exited with code %d while booting", name, container.ExitCode())
				}
			}
			return booted()
		})
	})
	return p
}

func (p *Pod) containers() []corev1.Container {
	return slices.Concat(p.pod.Spec.InitContainers, p.pod.Spec.Containers)
}

// Container returns the container's latest process.
func (p *Pod) Container(name string) *process.Process { return p.processes[name] }

// Start starts a container, or restarts one that has ended. Only its volumes are as it left them.
func (p *Pod) Start(tb testing.TB, name string) {
	tb.Helper()
	named := func(c corev1.Container) bool { return c.Name == name }
	container := p.containers()[slices.IndexFunc(p.containers(), named)]
	p.processes[name] = p.exec(tb, container, container.Args)
	if hooks := container.Lifecycle; hooks != nil && hooks.PostStart != nil {
		p.check(tb, container, "postStart hook", hooks.PostStart.Exec)
	}
	if !slices.ContainsFunc(p.pod.Spec.InitContainers, named) {
		return
	}
	if container.RestartPolicy == nil {
		tb.Fatalf("the init container %s is no sidecar, so the pod would wait for it to end", name)
	}
	p.check(tb, container, "startup probe", container.StartupProbe.Exec)
	p.check(tb, container, "liveness probe", container.LivenessProbe.Exec)
}

// check runs a command in a container, whose image has one program: its entry point.
func (p *Pod) check(tb testing.TB, container corev1.Container, what string, action *corev1.ExecAction) {
	tb.Helper()
	if code, err := p.exec(tb, container, action.Command[1:]).Wait(2 * time.Minute); code != 0 || err != nil {
		tb.Fatalf("the %s of %s ended with code %d: %v", what, container.Name, code, err)
	}
}

func (p *Pod) exec(tb testing.TB, container corev1.Container, args []string) *process.Process {
	tb.Helper()
	image := p.images[container.Image]
	if image == nil {
		tb.Fatalf("no stand-in for the image %q", container.Image)
	}
	host, port, _ := strings.Cut(strings.TrimPrefix(p.ns.URL, "https://"), ":")
	env := map[string]string{"KUBERNETES_SERVICE_HOST": host, "KUBERNETES_SERVICE_PORT": port}
	for _, variable := range container.Env {
		_, env[variable.Name], _ = strings.Cut(p.ports.Replace(variable.Name+"="+valueOf(p.pod, variable)), "=")
	}
	args = slices.Clone(args)
	for i := range args {
		args[i] = p.ports.Replace(args[i])
	}
	spec := process.Spec{Name: container.Name, Dir: tb.TempDir()}
	spec.Args = slices.Concat(p.enclose(tb, container, spec.Dir), image(args, env, spec.Dir))
	for name, value := range env {
		spec.Env = append(spec.Env, name+"="+value)
	}
	return process.StartFor(tb, spec)
}

// ReportExit waits for a container to end, and tells the API server.
func (p *Pod) ReportExit(tb testing.TB, name string) {
	tb.Helper()
	code, err := p.processes[name].Wait(time.Minute)
	if err != nil {
		tb.Fatal(err)
	}
	var statuses []corev1.ContainerStatus
	for _, container := range p.pod.Spec.Containers {
		state := corev1.ContainerState{Running: &corev1.ContainerStateRunning{}}
		if container.Name == name {
			state = corev1.ContainerState{Terminated: &corev1.ContainerStateTerminated{ExitCode: int32(code)}}
		}
		statuses = append(statuses, corev1.ContainerStatus{Name: container.Name, Image: container.Image, State: state})
	}
	patch, err := json.Marshal(map[string]corev1.PodStatus{"status": {ContainerStatuses: statuses}})
	if err == nil {
		_, err = p.ns.Pods().Patch(tb.Context(), p.pod.Name, types.MergePatchType, patch, metav1.PatchOptions{}, "status")
	}
	if err != nil {
		tb.Fatal(err)
	}
}
