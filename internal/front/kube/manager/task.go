package manager

import (
	"slices"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/rmproxy/rmproxy/internal/admission"
	"github.com/rmproxy/rmproxy/internal/front/kube/batch"
)

// IsTask says that the pod is meant to end, so that how it ends is its own affair.
func IsTask(pod *corev1.Pod) bool {
	return batch.Owner(pod) != nil && metav1.HasLabel(pod.ObjectMeta, batch.NameLabel) || Of(pod).Profile == admission.TaskRunner
}

// CommandLine leaves out of a container's the arguments that only name its task, and cannot keep
// it from starting. Of a Job's main container that is all but the program.
func CommandLine(pod *corev1.Pod, c *corev1.Container, isInit bool) (command, args []string) {
	if batch.IsStandIn(pod) && !isInit {
		words := slices.Concat(c.Command, c.Args)
		return words[:min(len(words), 1)], nil
	}
	if i := slices.Index(c.Args, airflowTaskRunner); i >= 0 {
		return c.Command, c.Args[:i+1]
	}
	return c.Command, c.Args
}

// IsTelling says that a pod with this string has traits, or a CommandLine, that depend on the exact
// text of its variables or arguments.
func IsTelling(text []byte) bool {
	return string(text) == argoDeadline || string(text) == airflowTaskRunner
}
