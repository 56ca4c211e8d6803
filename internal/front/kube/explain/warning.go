package explain

import (
	"slices"
	"strings"

	"github.com/rmproxy/rmproxy/internal/admission/blame"
	"github.com/rmproxy/rmproxy/internal/front"
)

const mountOf = `^MountVolume\.\w+ failed for volume "` + name + `" : `

// lacks are faults of the pod's own, which would be the same on every node.
var lacks = front.Phrasebook{
	front.Say(mountOf+`\[?secret "`+name+`" not found`, "volume $1: the Secret $2 is not found"),
	front.Say(mountOf+`\[?configmap "`+name+`" not found`, "volume $1: the ConfigMap $2 is not found"),
	front.Say(mountOf+`references non-existent secret key`, "volume $1: its Secret lacks a key that the pod names"),
	front.Say(mountOf+`configmap references non-existent config key`, "volume $1: its ConfigMap lacks a key that the pod names"),
}

var (
	volumes  = front.Phrasebook{front.Say(`^(?:(?:Mount|Attach|Map)Volume\.\w+ failed|Multi-Attach error) for volume "`+name+`" `, "volume $1")}
	troubles = slices.Concat(front.Phrasebook{
		front.Say(`^Multi-Attach error`, "it is attached to another node"),
		front.Say(`hostPath type check failed`, "its hostPath is missing, or of another type"),
		front.Say(`not found in the list of registered CSI drivers`, "the node lacks its CSI driver"),
		front.Say(`failed to sync (secret|configmap) cache`, "the kubelet cannot read a $1"),
		front.Say(`(?i)failed to assign an IP|no (available )?IP addresses|failed to allocate for range|range is full`, "no IP address is free"),
		front.Say(`(?i)cni (plugin|config) (not |un)initialized|network is not ready`, "the node's network is not ready"),
		front.Say(`(?i)failed to set ?up (network|sandbox container)|plugin type=`, "the network plugin failed"),
		front.Say(`failed to get sandbox image`, "the node cannot pull its sandbox image"),
		front.Say(`no runtime for .* is configured`, "the node lacks the RuntimeClass's handler"),
		front.Say(`no space left on device`, "the node's disk is full"),
		front.Say(`(?i)(access|permission) ?denied`, "access is denied"),
	}, front.Network)
)

var warningReasons = []string{
	"FailedMount", "FailedCreatePodSandBox", "FailedAttachVolume", "FailedMapVolume", "NetworkNotReady", "FailedPrepareDynamicResources",
}

// IsWarning reports whether an Event of this reason can be why no container of a pod has started.
func IsWarning(reason string) bool { return slices.Contains(warningReasons, reason) }

// Warning explains such an Event, and names its suspects.
func Warning(reason, message string) blame.Cause {
	message = strings.TrimPrefix(message, "(combined from similar events): ")
	reason, said := known(warningReasons, reason, "Pending", message)
	gist, suspects := lacks.Gist(message), blame.Template
	if gist == "" {
		gist, suspects = front.Join(volumes.Gist(message), troubles.Gist(message)), blame.Template|blame.Node
	}
	cause := front.Cause(reason, gist, said)
	cause.Suspects = suspects
	return cause
}
