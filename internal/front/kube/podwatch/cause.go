package podwatch

import (
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"

	"github.com/rmproxy/rmproxy/internal/admission"
	"github.com/rmproxy/rmproxy/internal/admission/blame"
	"github.com/rmproxy/rmproxy/internal/front/kube/explain"
)

// rejection begins the message of every pod that a kubelet would not admit.
const rejection = "Pod was rejected"

var (
	// templateReasons would be the same on every node.
	templateReasons = []string{"InvalidImageName", "CreateContainerConfigError"}
	// nodeReasons are refusals for a node's own state, which older kubelets word in other ways.
	nodeReasons = []string{"NodeAffinity", "NodePorts", "UnexpectedAdmissionError", "TopologyAffinityError"}
	// unsupportedReasons are refusals of something that the pod asks for, and that every node may lack.
	unsupportedReasons = []string{
		"SysctlForbidden", "AppArmor", "PodOSNotSupported", "PodOSSelectorNodeLabelDoesNotMatch", "InitContainerRestartPolicyForbidden",
		"SupplementalGroupsPolicyNotSupported", "PodLevelResourcesNotSupported", "PodFeatureUnsupported", "SMTAlignmentError",
	}
)

// causeOf adds where it happened, and what may be at fault.
func causeOf(pod *corev1.Pod, cause blame.Cause) blame.Cause {
	if cause.Suspects = blame.Template | blame.Node; slices.Contains(templateReasons, cause.Reason) {
		cause.Suspects = blame.Template
	}
	return onNode(cause, pod.Spec.NodeName)
}

func onNode(cause blame.Cause, node string) blame.Cause {
	if node != "" {
		cause.Text += " (node " + node + ")"
	}
	return cause
}

// causeOfEnd is for a pod that its kubelet has rejected or ended.
func causeOfEnd(pod *corev1.Pod) blame.Cause {
	cause := causeOf(pod, explain.Pod(pod))
	switch reason, message := pod.Status.Reason, pod.Status.Message; {
	case slices.Contains(unsupportedReasons, reason):
	case reason == "NodeShutdown", reason == "Evicted" && (strings.HasPrefix(message, rejection) || strings.Contains(message, "The node had condition")):
		cause.Suspects, cause.Withdrawing = blame.Node, true
	case strings.HasPrefix(message, rejection), slices.Contains(nodeReasons, reason), strings.HasPrefix(reason, "OutOf"):
		cause.Suspects = blame.Node
	}
	return cause
}

// withPullError has a back-off say why the pull failed. An older kubelet says so only before it backs off.
func (f *followed) withPullError(s sighting) sighting {
	switch cause := &s.event.Cause; {
	case cause.Reason == "ErrImagePull":
		f.pull = new(*cause)
	case cause.Reason == "ImagePullBackOff" && f.pull != nil:
		what, _, _ := strings.Cut(strings.TrimPrefix(cause.Text, cause.Reason), " (node ")
		if why := strings.TrimPrefix(f.pull.Text, f.pull.Reason); strings.HasPrefix(why, what+": ") {
			cause.Text, cause.Detail = cause.Reason+why, f.pull.Detail
		}
	case s.event.Phase == admission.Running:
		f.pull = nil
	}
	return s
}
