package explain

import (
	"cmp"
	"fmt"
	"regexp"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"

	"github.com/rmproxy/rmproxy/internal/admission/blame"
	"github.com/rmproxy/rmproxy/internal/front"
)

// A reason is shown only if it is listed here, since runtimes and virtual kubelets choose their own.
var (
	pullReasons = []string{
		"ErrImagePull", "ImagePullBackOff", "ErrImageNeverPull", "ImageInspectError", "RegistryUnavailable", "SignatureValidationFailed",
	}
	waitingReasons = slices.Concat(pullReasons, []string{
		"ContainerCreating", "PodInitializing", "InvalidImageName", "CreateContainerConfigError", "CreateContainerError", "RunContainerError",
		"CrashLoopBackOff", "PreCreateHookError", "PreStartHookError", "PostStartHookError", "ContainerStatusUnknown",
	})
	exitReasons = []string{"Error", "OOMKilled", "StartError", "ContainerCannotRun", "DeadlineExceeded", "Unknown"}
	podReasons  = []string{
		"Evicted", "DeadlineExceeded", "NodeShutdown", "NodeAffinity", "NodeName", "NodePorts", "TaintToleration", "InvalidNodeInfo",
		"OutOfcpu", "OutOfmemory", "OutOfephemeral-storage", "OutOfpods", "UnexpectedAdmissionError", "UnexpectedPredicateFailureType",
		"TopologyAffinityError", "SMTAlignmentError", "VolumeAttachmentLimitExceeded", "SysctlForbidden", "AppArmor", "PodOSNotSupported",
		"PodOSSelectorNodeLabelDoesNotMatch", "InitContainerRestartPolicyForbidden", "SupplementalGroupsPolicyNotSupported",
		"PodLevelResourcesNotSupported", "PodFeatureUnsupported",
	}
)

// manager.Traits.WorthWaiting reads the words for a registry that is down, and podwatch those for the kubelet's own limit.
var pulls = slices.Concat(front.Phrasebook{
	front.Say(`pull QPS exceeded`, "pull QPS exceeded"),
	front.Say(`(?i)too ?many ?requests|rate limit`, "the registry's rate limit is reached"),
	front.Say(`(?i)internal server error|bad gateway|unavailable`, "the registry is unavailable"),
}, front.Network, front.Phrasebook{
	front.Say(`no space left on device`, "the node's disk is full"),
	front.Say(`no match for platform|no matching manifest`, "it is not built for the node's platform"),
	front.Say(`(?i)pull access denied|insufficient_scope`, "it does not exist, or needs a pull secret"),
	front.Say(`(?i)unauthorized|forbidden|denied|authentication required|no basic auth|failed to authorize`, "the registry denies access"),
	front.Say(`(?i)not ?found|manifest unknown|name unknown`, "not found"),
	front.Say(`pull policy of Never`, "it is not on the node, and its pull policy is Never"),
})

// configs are tried only on the message of a CreateContainerConfigError, which is the kubelet's own.
var configs = slices.Concat(front.Phrasebook{
	front.Say(`^secret "`+name+`" not found$`, "the Secret $1 is not found"),
	front.Say(`^configmap "`+name+`" not found$`, "the ConfigMap $1 is not found"),
	front.Say(`^couldn't find key \S+ in (Secret|ConfigMap) [a-z0-9-]+/`+name+`$`, "the $1 $2 lacks a key that the pod names"),
}, starts)

var starts = front.Phrasebook{
	front.Say(`runAsNonRoot|breaks non-root policy`, "runAsNonRoot is set, and its user is root or has no number"),
	front.Say(`failed to sync (secret|configmap) cache`, "the kubelet cannot read a $1"),
	front.Say(`subPath`, "a subPath cannot be prepared"),
	front.Say(`no command specified`, "it has no command"),
	front.Say(`error mounting`, "a volume cannot be mounted"),
	front.Say(`executable file not found|exec: .*no such file or directory`, "its command is not found"),
	front.Say(`exec format error`, "its command is not built for the node's platform"),
	front.Say(`exec: .*permission denied`, "its command may not be run"),
	front.Say(`argument list too long`, "its arguments or environment are too long"),
	front.Say(`OOM-killed|memory limit too low`, "its memory limit is too low"),
	front.Say(`no space left on device`, "the node's disk is full"),
	front.Say(`nvidia-container`, "the GPU runtime failed"),
	front.Say(`deadline exceeded`, "the runtime timed out"),
}

var endings = front.Phrasebook{
	front.Say(`The node had condition: \[(DiskPressure|MemoryPressure|PIDPressure)`, "the node has $1"),
	front.Say(`enough resource: (cpu|memory|ephemeral-storage|pods), requested: (\d+), used: (\d+), capacity: (\d+)`,
		"the node lacks $1: requested $2, used $3, capacity $4"),
	front.Say(`(?i)ephemeral (local )?storage`, "it exceeded its limit of ephemeral storage"),
	front.Say(`Usage of EmptyDir volume`, "an emptyDir volume exceeded its sizeLimit"),
	front.Say(`longer than the specified deadline`, "it outlived its activeDeadlineSeconds"),
	front.Say(`(?i)devices`, "the node cannot allocate a device"),
	front.Say(`^Pod was rejected`, "the node rejected it"),
}

// known keeps a listed reason. Any other becomes part of what was said.
func known(listed []string, reason, otherwise, message string) (shown, said string) {
	if slices.Contains(listed, reason) {
		return reason, message
	}
	return otherwise, front.Join(reason, message)
}

// Pod explains a failure that is the whole pod's.
func Pod(pod *corev1.Pod) blame.Cause {
	reason, said := known(podReasons, pod.Status.Reason, "Failed", pod.Status.Message)
	if resource, ok := strings.CutPrefix(pod.Status.Reason, "OutOf"); ok && requests(pod, corev1.ResourceName(resource)) {
		reason, said = pod.Status.Reason, pod.Status.Message
	}
	return front.Cause(reason, endings.Gist(pod.Status.Message), said)
}

func requests(pod *corev1.Pod, resource corev1.ResourceName) bool {
	return slices.ContainsFunc(slices.Concat(pod.Spec.InitContainers, pod.Spec.Containers), func(c corev1.Container) bool {
		_, ok := c.Resources.Requests[resource]
		return ok
	})
}

// Delay explains a pod that shows no error, by the reason of a container that waits.
func Delay(waiting string) blame.Cause {
	reason, said := known(waitingReasons, waiting, "Pending", "")
	return front.Cause(reason, "", said)
}

// Waiting explains a container that waits after an error.
func Waiting(pod *corev1.Pod, c corev1.ContainerStatus) blame.Cause {
	message := c.State.Waiting.Message
	reason, said := known(waitingReasons, c.State.Waiting.Reason, "Pending", message)
	switch last := c.LastTerminationState.Terminated; {
	case slices.Contains(pullReasons, reason):
		image := imageOf(pod, c.Name)
		gist := pulls.Gist(withoutImage(message, image))
		return front.Cause(reason, front.Join("cannot pull "+cmp.Or(Image(image), "the image of container "+c.Name), gist), said)
	case reason == "InvalidImageName":
		return front.Cause(reason, "the image of container "+c.Name+" has no valid name", said)
	case reason == "CreateContainerConfigError":
		return front.Cause(reason, front.Join("container "+c.Name, configs.Gist(message)), said)
	case reason == "CrashLoopBackOff" && last != nil:
		return front.Cause(reason, exited(c.Name, last), cmp.Or(last.Message, said))
	default:
		return front.Cause(reason, front.Join("container "+c.Name, starts.Gist(message)), said)
	}
}

// Exit explains a container that has ended badly.
func Exit(container string, exit *corev1.ContainerStateTerminated) blame.Cause {
	reason, said := known(exitReasons, exit.Reason, "Error", exit.Message)
	return front.Cause(reason, exited(container, exit), said)
}

func exited(container string, exit *corev1.ContainerStateTerminated) string {
	text := fmt.Sprintf("container %s exited with code %d", container, exit.ExitCode)
	if exit.Reason == "StartError" || exit.Reason == "ContainerCannotRun" { // any other message is the container's own
		return front.Join(text, starts.Gist(exit.Message))
	}
	return text
}

// withoutImage drops an image's name, which may have any word in it. A runtime also spells it in full, in URLs and with no tag.
func withoutImage(message, image string) string {
	repository, _, _ := strings.Cut(image, ":")
	return strings.Join(slices.DeleteFunc(strings.Fields(message), func(word string) bool {
		word = strings.Trim(word, `"\,:`)
		return strings.Contains(word, "/") || word == image || word == repository
	}), " ")
}

func imageOf(pod *corev1.Pod, container string) string {
	for _, c := range slices.Concat(pod.Spec.InitContainers, pod.Spec.Containers) {
		if c.Name == container {
			return c.Image
		}
	}
	return ""
}

// imageName is a host, a path, a tag and a digest. It has no place for a scheme, a user or a password.
var imageName = regexp.MustCompile(`^((?:[a-zA-Z0-9.-]+(?::\d{1,5})?/)?[a-z0-9][a-z0-9._-]*(?:/[a-z0-9][a-z0-9._-]*)*(?::\w[\w.-]*)?)(?:@sha256:[0-9a-f]{64})?$`)

// Image returns an image's name without its digest, or "" if that is not well formed, and so may hold credentials.
func Image(image string) string {
	if match := imageName.FindStringSubmatch(image); match != nil {
		return match[1]
	}
	return ""
}
