package podwatch

import (
	"slices"

	corev1 "k8s.io/api/core/v1"

	"github.com/rmproxy/rmproxy/internal/front/kube/explain"
)

// imageReasons are those of a container that waits because of its image, or of the program in it.
var imageReasons = []string{
	"ErrImagePull", "ImagePullBackOff", "InvalidImageName", "ErrImageNeverPull", "ImageInspectError", "RegistryUnavailable",
	"SignatureValidationFailed", "CrashLoopBackOff",
}

// failingImage is that of the first container that cannot be pulled or has crashed, as the spec spells it.
// It is "" for a name that is not well formed, and so may hold credentials.
func failingImage(pod *corev1.Pod) string {
	if pod.Status.Reason != "" { // the kubelet ended them all
		return ""
	}
	for _, status := range slices.Concat(pod.Status.InitContainerStatuses, pod.Status.ContainerStatuses) {
		waiting, exit := status.State.Waiting, status.State.Terminated
		if waiting != nil && slices.Contains(imageReasons, waiting.Reason) || exit != nil && exit.ExitCode != 0 && !isSidecar(pod, status.Name) {
			for _, c := range slices.Concat(pod.Spec.InitContainers, pod.Spec.Containers) {
				if c.Name == status.Name && explain.Image(c.Image) != "" {
					return c.Image
				}
			}
		}
	}
	return ""
}
