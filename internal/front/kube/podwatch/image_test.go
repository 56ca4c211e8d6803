package podwatch

import (
	"testing"

	corev1 "k8s.io/api/core/v1"
)

func TestFailingImageIsNamedOnlyIfWellFormed(t *testing.T) {
	for image, want := range map[string]string{"registry.example/worker:1": "registry.example/worker:1", "user:password@registry.example/worker:1": ""} {
		pod := &corev1.Pod{
			Spec: corev1.PodSpec{Containers: []corev1.Container{{Name: "main", Image: image}}},
			Status: corev1.PodStatus{ContainerStatuses: []corev1.ContainerStatus{
				{Name: "main", State: corev1.ContainerState{Waiting: &corev1.ContainerStateWaiting{Reason: "ErrImagePull"}}},
			}},
		}
		if got := failingImage(pod); got != want {
			t.Errorf("%s is named %q, want %q", image, got, want)
		}
	}
}
