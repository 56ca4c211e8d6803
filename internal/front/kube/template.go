package kube

import (
	"cmp"
	"crypto/sha256"
	"encoding/hex"
	"regexp"
	"slices"
	"strings"
	"unique"

	corev1 "k8s.io/api/core/v1"
	utilruntime "k8s.io/apimachinery/pkg/util/runtime"

	"github.com/rmproxy/rmproxy/internal/front"
	"github.com/rmproxy/rmproxy/internal/front/kube/manager"
)

// minIDBytes is the least that a UUID, a hex id or a timestamp takes. A shorter number, such as
// an exit code or a shard, may be what tells two tasks apart.
const minIDBytes = 16

// sparkClaim is the name of a claim that Spark makes on demand, one for each executor.
var sparkClaim = regexp.MustCompile(`-exec-\d+(-pvc-\d+)$`)

// templateOf stands for what pods that fail alike have in common. It is the same for siblings,
// whose names, ids and scratch paths differ, and in every process, since the state file holds
// it. The part before the colon stands for the images, and so names its group in the breaker.
// It must read no string that siblings take for ownUnread.
func templateOf(pod *corev1.Pod) string {
	common := corev1.PodSpec{
		ServiceAccountName: cmp.Or(pod.Spec.ServiceAccountName, pod.Spec.DeprecatedServiceAccount),
		ImagePullSecrets:   pod.Spec.ImagePullSecrets,
		NodeSelector:       pod.Spec.NodeSelector,
		RuntimeClassName:   pod.Spec.RuntimeClassName,
	}
	var images []string
	for i, container := range slices.Concat(pod.Spec.InitContainers, pod.Spec.Containers) {
		command, args := manager.CommandLine(pod, &container, i < len(pod.Spec.InitContainers))
		images = append(images, container.Image)
		common.Containers = append(common.Containers, corev1.Container{
			Image: container.Image, Command: withoutIDs(command, pod.Name), Args: withoutIDs(args, pod.Name),
			Env: keyReferences(container.Env), EnvFrom: container.EnvFrom, Resources: container.Resources,
		})
	}
	for _, volume := range pod.Spec.Volumes {
		if claim := volume.PersistentVolumeClaim; claim != nil {
			volume.PersistentVolumeClaim = new(*claim)
			volume.PersistentVolumeClaim.ClaimName = sparkClaim.ReplaceAllString(claim.ClaimName, "-exec-$1")
		}
		common.Volumes = append(common.Volumes, corev1.Volume{VolumeSource: volume.VolumeSource})
	}
	// Protobuf sorts maps, and has one spelling for a quantity and for a list that is empty or absent.
	encoded, err := common.Marshal()
	utilruntime.Must(err)
	sum := sha256.Sum256(encoded)
	return unique.Make(front.Variant(images) + ":" + hex.EncodeToString(sum[:16])).Value() // siblings share the bytes
}

// keyReferences are the keys of Secrets and ConfigMaps that an environment needs.
func keyReferences(env []corev1.EnvVar) (references []corev1.EnvVar) {
	for _, variable := range env {
		if from := variable.ValueFrom; from != nil && (from.SecretKeyRef != nil || from.ConfigMapKeyRef != nil) {
			references = append(references, corev1.EnvVar{ValueFrom: from})
		}
	}
	return references
}

// withoutIDs takes the serial number of the pod's own name, and all long ids, out of a command line.
func withoutIDs(words []string, podName string) []string {
	stem := podName
	if dash := strings.LastIndexByte(podName, '-'); strings.ContainsAny(podName[dash+1:], "0123456789") {
		stem = podName[:max(dash, 0)]
	}
	common := make([]string, len(words))
	for i, word := range words {
		common[i] = withoutLongIDs(strings.ReplaceAll(word, podName, stem))
	}
	return common
}

// withoutLongIDs scans by hand: a regexp would cost more than all else that a create does.
func withoutLongIDs(word string) string {
	var kept strings.Builder
	copied, run := 0, 0 // how far the word is dealt with, and where the present run began
	for i := 0; i <= len(word); i++ {
		if i < len(word) && isIDByte(word[i]) {
			continue
		}
		if i-run >= minIDBytes {
			kept.WriteString(word[copied:run])
			copied = i
		}
		run = i + 1
	}
	return kept.String() + word[copied:]
}

func isIDByte(b byte) bool {
	return '0' <= b && b <= '9' || 'a' <= b && b <= 'f' || 'A' <= b && b <= 'F' || b == ':' || b == '.' || b == 'T' || b == '+' || b == '-'
}
