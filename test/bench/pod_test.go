package bench

import (
	"bytes"
	"encoding/binary"
	"encoding/json"
	"fmt"
	"os"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/serializer/protobuf"
	"k8s.io/apimachinery/pkg/watch"

	"github.com/rmproxy/rmproxy/internal/front/kube/podwatch"
)

const (
	podsPath      = "/api/v1/namespaces/jobs/pods"
	workloadLabel = "spark-app-selector"
	// podMark is as wide as the podID that replaces it, so no length changes.
	podMark = "pppppppppp"
)

// token is as long as a service account's.
var token = strings.Repeat("t", 1000)

// A podID is the digits that tell one pod from the others.
type podID string

func newPodID(n int) podID { return podID(fmt.Sprintf("%010d", n)) }

// A form is a message about a pod, encoded once, with podMark in place of its podID.
type form []byte

// appendTo adds the message about one pod to b.
func (f form) appendTo(b []byte, id podID) []byte {
	b = append(b, f...)
	for rest := b[len(b)-len(f):]; ; {
		at := bytes.Index(rest, []byte(podMark))
		if at < 0 {
			return b
		}
		rest = rest[at+copy(rest[at:], id):]
	}
}

// read finds the podID of a message that was made from this form.
func (f form) read(message []byte) podID {
	return podID(message[bytes.Index(f, []byte(podMark)):][:len(podMark)])
}

// forms are the messages about a real Spark executor's pod, which is 3.5 KB in JSON.
type forms struct {
	create, created, parked form
	// The rest are frames of a watch. vanished has only the pod's identity.
	added, gated, running, deleted, vanished form
}

func newForms(tb testing.TB) forms {
	tb.Helper()
	sample, err := os.ReadFile("../../internal/front/kube/testdata/spark-create-pod.json")
	if err != nil {
		tb.Fatal(err)
	}
	pod := &corev1.Pod{}
	if err := json.Unmarshal(sample, pod); err != nil {
		tb.Fatal(err)
	}
	// Pods differ wherever two executors of one job do.
	pod.Name, pod.Labels["spark-exec-id"] = "spark-demo-exec-"+podMark, podMark
	executor, scratch := &pod.Spec.Containers[0], "/var/data/spark-b3f12d43-fcb3-4420-9cc9-bf"+podMark
	pod.Spec.Hostname, executor.VolumeMounts[1].MountPath = pod.Name, scratch
	for i, variable := range executor.Env {
		switch variable.Name {
		case "SPARK_EXECUTOR_ID":
			executor.Env[i].Value = podMark
		case "SPARK_LOCAL_DIRS":
			executor.Env[i].Value = scratch
		}
	}

	f := forms{create: inJSON(tb, pod)}
	pod.UID, pod.ResourceVersion, pod.CreationTimestamp = "00000000-0000-0000-0000-00"+podMark, podMark, metav1.Now()
	pod.Status = corev1.PodStatus{Phase: corev1.PodPending, QOSClass: corev1.PodQOSBurstable}
	f.created, f.added = inJSON(tb, pod), inFrame(tb, watch.Added, pod)
	gated := pod.DeepCopy()
	gated.Namespace, gated.Spec.SchedulingGates = "jobs", []corev1.PodSchedulingGate{{Name: podwatch.Gate}}
	f.parked, f.gated = inJSON(tb, gated), inFrame(tb, watch.Added, gated)
	pod.Spec.NodeName, pod.Status.Phase = "node-1", corev1.PodRunning
	f.running, f.deleted = inFrame(tb, watch.Modified, pod), inFrame(tb, watch.Deleted, pod)
	f.vanished = inFrame(tb, watch.Deleted, &corev1.Pod{
		TypeMeta: pod.TypeMeta, ObjectMeta: metav1.ObjectMeta{Name: pod.Name, UID: pod.UID, ResourceVersion: pod.ResourceVersion},
	})
	return f
}

func inJSON(tb testing.TB, pod *corev1.Pod) form {
	tb.Helper()
	text, err := json.Marshal(pod)
	if err != nil {
		tb.Fatal(err)
	}
	return text
}

func inFrame(tb testing.TB, kind watch.EventType, pod *corev1.Pod) form {
	tb.Helper()
	object, err := runtime.Encode(protobuf.NewSerializer(nil, nil), pod)
	if err != nil {
		tb.Fatal(err)
	}
	event, err := (&metav1.WatchEvent{Type: string(kind), Object: runtime.RawExtension{Raw: object}}).Marshal()
	if err != nil {
		tb.Fatal(err)
	}
	return append(binary.BigEndian.AppendUint32(nil, uint32(len(event))), event...)
}
