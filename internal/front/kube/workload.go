package kube

import (
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/validation"

	"github.com/rmproxy/rmproxy/internal/front"
	"github.com/rmproxy/rmproxy/internal/front/kube/batch"
	"github.com/rmproxy/rmproxy/internal/front/kube/podwatch"
)

// unnamed stands for a part of a workload's name that the pod does not give.
const unnamed = "-"

// unnamedJobs keeps Jobs apart from unnamed pods, which have another profile.
const unnamedJobs = "jobs"

var namespaceFaults, labelFaults = front.Repeated(validation.IsDNS1123Label), front.Repeated(validation.IsValidLabelValue)

// workloadOf names a pod's workload and the narrowest watch that shows it. The pod has
// not been validated yet, so a value that the API server would refuse is passed over.
func workloadOf(namespace string, pod *corev1.Pod, labels []string) (string, podwatch.Scope) {
	if namespaceFaults(namespace) != nil {
		return unnamed + "/" + unnamed, podwatch.Scope{Namespace: unnamed}
	}
	name, scope := unnamed, podwatch.Scope{Namespace: namespace}
	isJob := batch.IsStandIn(pod)
	if isJob {
		name = unnamedJobs
		if metav1.HasLabel(pod.ObjectMeta, batch.NameLabel) {
			scope.Selector = batch.NameLabel
		}
	}
	for _, label := range labels {
		if value := pod.Labels[label]; value != "" && labelFaults(value) == nil {
			if !isJob { // whose pods need not have its labels
				scope.Selector = label + "=" + value
			}
			return namespace + "/" + value, scope
		}
	}
	if owner := metav1.GetControllerOfNoCopy(pod); owner != nil && validation.IsDNS1123Subdomain(owner.Name) == nil {
		name = owner.Name
	}
	return namespace + "/" + name, scope
}
