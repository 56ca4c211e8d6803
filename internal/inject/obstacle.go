package inject

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	apivalidation "k8s.io/apimachinery/pkg/api/validation"
)

// ErrHostNetwork is the obstacle of a pod that shares its node's ports.
const ErrHostNetwork ObstacleError = "it uses the host's network, where the sidecars of one node would share their ports"

// findObstacle looks for what would get the pod refused, or keep it from starting, once it had the sidecar.
func (p *plan) findObstacle() error {
	const names = 256 // of the annotations that are added, and a container's
	spec := &p.Pod.Spec
	switch {
	case spec.HostNetwork:
		return ErrHostNetwork
	case spec.OS != nil && spec.OS.Name == corev1.Windows, spec.NodeSelector[corev1.LabelOSStable] == string(corev1.Windows):
		return ObstacleError("it runs on Windows")
	case accountMount(p.main) < 0 && (p.Admitted || !p.getsToken()):
		return ObstacleError("its manager has no service account token at " + AccountDir + ", which the sidecar needs too")
	case !HasRoom(p.Pod, names+len(p.options.Config)):
		return ObstacleError("its annotations leave no room for the configuration")
	}
	for _, container := range slices.Concat(spec.InitContainers, spec.Containers) {
		for _, port := range container.Ports {
			if port.ContainerPort == proxyPort || port.ContainerPort == adminPort {
				return ObstacleError(fmt.Sprintf("its container %.70q has port %d, which the sidecar needs", container.Name, port.ContainerPort))
			}
		}
	}
	for _, volume := range spec.Volumes {
		if slices.Contains([]string{configVolume, stateVolume, trustVolume, clusterVolume}, volume.Name) ||
			strings.HasPrefix(volume.Name, secretVolumePrefix) {
			return ObstacleError(fmt.Sprintf("its volume %.70q has a name that the sidecar needs", volume.Name))
		}
	}
	return nil
}

// getsToken is true unless the API server is known to mount none. The pod's word comes before its account's.
func (p *plan) getsToken() bool {
	spec := &p.Pod.Spec
	name := cmp.Or(spec.ServiceAccountName, spec.DeprecatedServiceAccount)
	if name == "" && !p.Partial { // a submitter names its own
		name = "default"
	}
	mounts := spec.AutomountServiceAccountToken
	for _, account := range p.Accounts {
		if account.Name == name {
			mounts = cmp.Or(mounts, account.AutomountServiceAccountToken)
		}
	}
	return mounts == nil || *mounts
}

// HasRoom reports whether so many more bytes fit among a pod's annotations.
func HasRoom(pod *corev1.Pod, size int) bool {
	for name, value := range pod.Annotations {
		size += len(name) + len(value)
	}
	return size <= apivalidation.TotalAnnotationSizeLimitB
}

func accountMount(c *corev1.Container) int {
	return slices.IndexFunc(c.VolumeMounts, func(m corev1.VolumeMount) bool {
		return strings.TrimSuffix(m.MountPath, "/") == AccountDir
	})
}
