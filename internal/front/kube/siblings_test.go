package kube

import (
	"bytes"
	"reflect"
	"testing"

	"github.com/google/go-cmp/cmp"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/rmproxy/rmproxy/internal/front/kube/manager"
)

func TestRealSiblingsAreDecodedOnce(t *testing.T) {
	var s siblings
	for _, manager := range []string{"flink", "spark"} {
		first, _ := s.read(nil, samplePod(t, manager))
		second, _ := s.read(nil, readTestdata(t, manager+"-create-pod-sibling.json"))
		if &first.Spec.Containers[0] != &second.Spec.Containers[0] || first.Name == second.Name {
			t.Errorf("%s: %s was not read as a sibling of %s", manager, second.Name, first.Name)
		}
	}
}

// wantReadAsIfAlone fails if what is read of a body depends on the one before it.
func wantReadAsIfAlone(t *testing.T, first, second []byte) {
	t.Helper()
	var s siblings
	s.read(nil, first)
	got, template := s.read(nil, second)
	want := readSent(nil, second)
	if got, want := readingOf(*got, template), readingOf(*want, templateOf(want)); !reflect.DeepEqual(got, want) {
		t.Fatalf("%s\nafter\n%s\n-want +got:\n%s", second, first, cmp.Diff(want, got))
	}
}

// A reading is all that admission takes from a pod.
type reading struct {
	Metadata metav1.ObjectMeta
	Template string
	Traits   manager.Traits
}

func readingOf(pod corev1.Pod, template string) reading {
	metadata := pod.ObjectMeta
	pod.CreationTimestamp = metav1.Unix(0, 0) // so that no clock is read
	return reading{metadata, template, manager.Of(&pod)}
}

// lookalikes have the names of a sibling's own strings where they are not that.
var lookalikes = []string{
	`{"apiVersion":"v1","kind":"Pod","metadata":{"name":"a-1","labels":{"name":"b","c":null},"ownerReferences":[{"name":"o"}]},"spec":{
		"nodeSelector":{"hostname":"h","args":"0123456789abcdef"},"containers":[{"args":["a-1","b-1"],"resources":{"limits":{"value":"1"}},
		"env":[{"name":"n","value":"v"},{"valueFrom":{"secretKeyRef":{"name":"s","key":"k"}}}]}],
		"volumes":[{"csi":{"volumeAttributes":{"mountPath":"m"}}},{"secret":{"secretName":"a-1"}}]}}`,
	`{"spec": {"initContainers": [{"command": ["a-1"]}]}, "apiVersion": "v1", "kind": "Pod", "metadata": {"name" : "a-1"}}`,
	`{"apiVersion":"v1","kind":"Pod","metadata":{"labels":{"workflows.argoproj.io/workflow":"w"}},"spec":{"activeDeadlineSeconds":999999999,
		"containers":[{"env":[{"name":"ARGO_DEADLINE","value":"1999-01-01T00:00:00Z"}]}]}}`,
	`{"apiVersion":"v1","kind":"Pod","metadata":{"name":"a-1"},"spec":{"containers":[{"args":["airflow.sdk.execution_time.execute_workload","a"]}]}}`,
}

func TestNoChangeToASiblingGoesUnnoticed(t *testing.T) {
	for _, body := range lookalikes {
		for at := range len(body) {
			for _, text := range []string{"2", `"`, `\`, "\n", body[at:at+1] + "0123456789abcdef"} {
				changed := []byte(body[:at] + text + body[at+1:])
				wantReadAsIfAlone(t, []byte(body), changed)
				wantReadAsIfAlone(t, changed, []byte(body))
			}
		}
	}
}

func TestPlainStringStopsAtEachByteThatNeedsDecoding(t *testing.T) {
	for at := range 20 {
		for b := range 256 {
			rest := append(bytes.Repeat([]byte("#"), 20), '"')
			rest[at] = byte(b)
			wantLength, wantOK := 20, true
			if b < ' ' || b > 127 || b == '"' || b == '\\' {
				wantLength, wantOK = at, b == '"'
			}
			if text, ok := plainString(rest); len(text) != wantLength || ok != wantOK {
				t.Errorf("%q: got %q, %v", rest, text, ok)
			}
		}
	}
}

// FuzzSiblings makes the second body from the first, since two that are chosen apart are never alike.
func FuzzSiblings(f *testing.F) {
	f.Add(samplePod(f, "flink"), []byte("-1-1"), []byte("-1-2"), 1)
	f.Add(samplePod(f, "spark"), []byte(`"1"`), []byte(`"2"`), -1)
	for _, body := range lookalikes {
		f.Add([]byte(body), []byte("a-1"), []byte("b-1"), 1)
	}
	f.Fuzz(func(t *testing.T, body, from, to []byte, times int) {
		wantReadAsIfAlone(t, body, bytes.Replace(body, from, to, times))
	})
}
