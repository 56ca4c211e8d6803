package kubelet

import (
	"os"
	"strings"

	corev1 "k8s.io/api/core/v1"

	"github.com/rmproxy/rmproxy/test/loopback"
	"github.com/rmproxy/rmproxy/test/process"
)

const exitStartError = 128

// runProcess runs the pod's first container locally and returns its exit code.
func (l *life) runProcess() int {
	p, err := l.startProcess()
	if err != nil {
		l.kubelet.tb.Errorf("kubelet: pod %s: %v", l.pod.Name, err)
		return exitStartError
	}
	l.kubelet.mu.Lock()
	l.kubelet.processes = append(l.kubelet.processes, p)
	l.kubelet.mu.Unlock()

	select {
	case <-p.Done():
		return p.ExitCode()
	case <-l.deleted:
		p.Kill()
		return exitTerminated
	}
}

func (l *life) startProcess() (*process.Process, error) {
	dir, err := os.MkdirTemp(l.kubelet.dir, "pod-")
	if err != nil {
		return nil, err
	}
	container := l.pod.Spec.Containers[0]
	env := map[string]string{}
	for _, variable := range container.Env {
		env[variable.Name] = valueOf(l.pod, variable)
	}

	spec := l.kubelet.launch(container, env, dir)
	spec.Name, spec.Dir = l.pod.Name, dir
	for name, value := range env {
		spec.Env = append(spec.Env, name+"="+value)
	}
	return process.Start(spec)
}

func valueOf(pod *corev1.Pod, variable corev1.EnvVar) string {
	if from := variable.ValueFrom; from != nil && from.FieldRef != nil {
		return fieldOf(pod, from.FieldRef.FieldPath)
	}
	if from := variable.ValueFrom; from != nil && from.ResourceFieldRef != nil {
		return "" // no limit is enforced here, and the race detector would exceed it
	}
	return variable.Value
}

// fieldOf is the downward API.
func fieldOf(pod *corev1.Pod, path string) string {
	if name, ok := strings.CutPrefix(path, "metadata.annotations['"); ok {
		return pod.Annotations[strings.TrimSuffix(name, "']")]
	}
	return map[string]string{
		"metadata.name":      pod.Name,
		"metadata.namespace": pod.Namespace,
		"spec.nodeName":      pod.Spec.NodeName,
		"status.podIP":       loopback.Host,
	}[path]
}
