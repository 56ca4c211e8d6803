package kubelet

import corev1 "k8s.io/api/core/v1"

// Fault is what goes wrong with pods that try to start.
type Fault string

const (
	// None lets pods run.
	None Fault = "none"
	// Finish is no fault either: each container runs for 2 s and ends with exit code 0.
	Finish Fault = "finish"
	// Reject fails each pod with OutOfcpu as soon as it is bound, so its node stays empty.
	Reject Fault = "reject"
	// Pressure does so as a node does that is short of disk.
	Pressure Fault = "pressure"
	// NeverReady lets containers run, and fails their readiness probes.
	NeverReady Fault = "never-ready"
	// KilledHelper is Finish for the first container, and then ends the others with exit code 137.
	KilledHelper Fault = "killed-helper"
	// Crash ends each container with exit code 1 before it is seen running.
	Crash Fault = "crash"
	// CrashLater does so after it has run for 3 s, even if the fault has cleared by then.
	CrashLater Fault = "crash-later"
	// ImagePull fails each pull, and tries again after 10 s, 20 s, 40 s and so on.
	ImagePull Fault = "image-pull"
	// MissingImage does so as a registry does that lacks the image. Some managers give up on that sooner.
	MissingImage Fault = "missing-image"
	// MissingSecret fails each mount, and tries again after 0.5 s, 1 s, 2 s and so on. Only Events tell of it.
	MissingSecret Fault = "missing-secret"
	// NoAddress does so for each sandbox, every 12 s.
	NoAddress Fault = "no-address"
	// Stall keeps pods in ContainerCreating until the fault changes.
	Stall Fault = "stall"
)

func always(fault Fault) func(*corev1.Pod) Fault {
	return func(*corev1.Pod) Fault { return fault }
}

// SetFault changes what happens to pods from now on, on every node.
func (k *Kubelet) SetFault(fault Fault) { k.SetFaultByPod(always(fault)) }

// SetFaultByPod is SetFault with a fault that depends on the pod.
func (k *Kubelet) SetFaultByPod(faultOf func(*corev1.Pod) Fault) {
	k.mu.Lock()
	defer k.mu.Unlock()
	k.faultOf = faultOf
	clear(k.nodeFaults)
}

// SetNodeFault does so on one of the Nodes.
func (k *Kubelet) SetNodeFault(node string, fault Fault) {
	k.mu.Lock()
	defer k.mu.Unlock()
	k.nodeFaults[node] = fault
}

func (k *Kubelet) currentFault(pod *corev1.Pod) Fault {
	k.mu.Lock()
	defer k.mu.Unlock()
	if fault, ok := k.nodeFaults[pod.Spec.NodeName]; ok {
		return fault
	}
	return k.faultOf(pod)
}
