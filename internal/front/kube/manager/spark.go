package manager

import (
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/version"

	"github.com/rmproxy/rmproxy/internal/admission"
	"github.com/rmproxy/rmproxy/internal/front"
)

var sparkCountsRefusals = front.Repeated(func(label string) bool {
	release, err := version.ParseGeneric(label)
	return err == nil && release.AtLeast(version.MajorMinor(4, 2))
})

func spark(pod *corev1.Pod) Traits {
	return Traits{Profile: admission.Spark, CountsRefusals: sparkCountsRefusals(pod.Labels["spark-version"])}
}
