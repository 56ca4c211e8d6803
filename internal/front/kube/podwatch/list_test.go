package podwatch

import (
	"bufio"
	"bytes"
	"slices"
	"testing"

	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/serializer/json"
	"k8s.io/apimachinery/pkg/runtime/serializer/protobuf"
)

func TestPageIsReadItemByItemAndNeverTakenForWholeIfCutShort(t *testing.T) {
	meta, a, b := metav1.ListMeta{ResourceVersion: "7", Continue: "next"}, metav1.ObjectMeta{Name: "a"}, metav1.ObjectMeta{Name: "b"}
	for kind, list := range map[Kind]runtime.Object{
		Pod: &corev1.PodList{ListMeta: meta, Items: []corev1.Pod{{ObjectMeta: a}, {ObjectMeta: b}}},
		Job: &batchv1.JobList{ListMeta: meta, Items: []batchv1.Job{{ObjectMeta: a}, {ObjectMeta: b}}},
	} {
		for _, encoder := range []runtime.Encoder{protobuf.NewSerializer(nil, nil), json.NewSerializerWithOptions(nil, nil, nil, json.SerializerOptions{})} {
			body, err := runtime.Encode(encoder, list)
			if err != nil {
				t.Fatal(err)
			}
			for size := range len(body) + 1 {
				var names []string
				p := page{kind: kind, visit: func(pod *corev1.Pod) { names = append(names, pod.Name) }}
				err := p.read(bufio.NewReader(bytes.NewReader(body[:size])))
				whole := slices.Equal(names, []string{"a", "b"}) && p.ResourceVersion == "7" && p.Continue == "next"
				if err == nil && !whole || err != nil && size == len(body) {
					t.Errorf("%d bytes of %q: read %q and %+v: %v", size, body, names, p.ListMeta, err)
				}
			}
		}
	}
}
