package kubelet

import (
	"context"
	"crypto/rand"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/client-go/kubernetes/scheme"
	coreclient "k8s.io/client-go/kubernetes/typed/core/v1"
	"k8s.io/client-go/tools/record"
)

const (
	firstMountPause, maxMountPause = 500 * time.Millisecond, 122 * time.Second
	sandboxPause                   = 12 * time.Second
)

// failToCreate keeps a pod in ContainerCreating for as long as the fault lasts. Its Events go through
// the kubelet's own recorder, which counts, combines and drops those that repeat.
func (l *life) failToCreate(ctx context.Context, fault Fault) {
	broadcaster := record.NewBroadcaster(record.WithContext(ctx))
	defer broadcaster.Shutdown()
	broadcaster.StartRecordingToSink(&coreclient.EventSinkImpl{Interface: l.kubelet.events})
	recorder := broadcaster.NewRecorder(scheme.Scheme, corev1.EventSource{Component: "kubelet", Host: l.pod.Spec.NodeName})

	for pause := firstMountPause; l.kubelet.currentFault(l.pod) == fault; pause = min(2*pause, maxMountPause) {
		if fault == MissingSecret {
			recorder.Event(l.pod, corev1.EventTypeWarning, "FailedMount", `MountVolume.SetUp failed for volume "keys" : secret "tls" not found`)
		} else {
			pause = sandboxPause
			recorder.Eventf(l.pod, corev1.EventTypeWarning, "FailedCreatePodSandBox", `Failed to create pod sandbox: rpc error: code = Unknown desc = `+
				`failed to setup network for sandbox %q: plugin type="bridge" failed (add): no IP addresses available in range set`, rand.Text())
		}
		if !l.sleep(pause) {
			return
		}
	}
}
