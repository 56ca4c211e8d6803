package kube

import (
	"bytes"
	"compress/gzip"
	"net/http"
	"os"
	"testing"

	"github.com/google/go-cmp/cmp"
	"github.com/google/go-cmp/cmp/cmpopts"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/rmproxy/rmproxy/breaker"
	"github.com/rmproxy/rmproxy/proxy"
)

func samplePod(tb testing.TB, manager string) []byte {
	tb.Helper()
	return readTestdata(tb, manager+"-create-pod.json")
}

func readTestdata(tb testing.TB, name string) []byte {
	tb.Helper()
	body, err := os.ReadFile("testdata/" + name)
	if err != nil {
		tb.Fatal(err)
	}
	return body
}

// FuzzReadSent checks that the fast path agrees with the API server on every body that it reads.
func FuzzReadSent(f *testing.F) {
	f.Add(samplePod(f, "flink"))
	f.Add(samplePod(f, "spark"))
	f.Add([]byte(`{"metadata":{"name":"no-kind"}}`))
	f.Add([]byte(`{"apiVersion":"v1","kind":"Pod","metadata":{"generateName":"a-"}}`))
	for _, members := range []string{
		`"metadata":{"name":"a","Name":"b","labels":{"app":"x","App":null}},"Metadata":{"name":"c"}`,
		`"metadata":{"name":"a","name":null,"labels":{"app":"x"}},"metadata":{"labels":{"dag_id":"y"}}`,
		`"metadata":{"n\u0061me":"\ud800","labels":{"app":"` + "\xff" + `"}}`,
		`"metadata":{"ownerReferences":[null,{"name":"o","controller":true,"Controller":false}]}`,
		`"spec":{"initContainers":[{"image":"i"},null],"containers":[{"image":"a"}],"containers":[{"name":"n"}]}`,
		`"spec":{"containers":[{"args":[null,"a"],"env":[null,{"valueFrom":{"secretKeyRef":{"name":"s","Name":"t"}}}],"envFrom":[{"secretRef":{"name":"e"}}]}]}`,
		`"spec":{"containers":[{"resources":{"limits":{"cpu":1.0,"memory":null},"requests":{"cpu":" 1"}}}],"nodeSelector":{"a":null}}`,
		`"spec":{"volumes":[null,{"emptyDir":{"sizeLimit":null}},{"persistentVolumeClaim":{"claimName":"c"},"VolumeSource":{"emptyDir":{}}}]}`,
		`"metadata":null,"spec":{"initContainers":[{"image":"i"}],"containers":[{"Image":"a"}]}`,
	} {
		f.Add([]byte(`{"apiVersion":"v1","kind":"Pod",` + members + `}`))
	}
	type essence struct {
		Name, Prefix, Template string
		Labels                 map[string]string
		Owners                 []metav1.OwnerReference
	}
	essenceOf := func(pod *corev1.Pod) essence {
		return essence{pod.Name, pod.GenerateName, templateOf(pod), pod.Labels, pod.OwnerReferences}
	}
	f.Fuzz(func(t *testing.T, body []byte) {
		fast := readSent(nil, body)
		if whole, err := decode(nil, body, &corev1.Pod{}); err == nil {
			if diff := cmp.Diff(essenceOf(whole), essenceOf(fast), cmpopts.EquateEmpty()); diff != "" {
				t.Errorf("-whole +fast:\n%s", diff)
			}
		}
	})
}

func TestReadStored(t *testing.T) {
	const pod = `{"kind":"Pod","apiVersion":"v1","other":{"metadata":{"uid":"inner"}},"metadata":{"name":"a","uid":"u"},"spec":{}}`
	var zipped bytes.Buffer
	zipper := gzip.NewWriter(&zipped)
	_, _ = zipper.Write([]byte(pod))
	_ = zipper.Close()
	for name, c := range map[string]struct {
		header    http.Header
		body, uid string
	}{
		"JSON":        {nil, pod, "u"},
		"compressed":  {http.Header{"Content-Encoding": {"gzip"}}, zipped.String(), "u"},
		"YAML":        {http.Header{"Content-Type": {"application/yaml"}}, "metadata: {uid: u}", "u"},
		"a table":     {nil, `{"kind":"Table","metadata":{"resourceVersion":"1"},"rows":[{"object":` + pod + `}]}`, ""},
		"no metadata": {nil, `{"kind":"metadata"}`, ""},
		"a list":      {nil, `["metadata",{"uid":"u"}]`, ""},
		"empty":       {nil, "", ""},
	} {
		uid := ""
		if got, err := readStored(&proxy.Answer{Header: c.header, Body: []byte(c.body)}); err == nil {
			uid = string(got.UID)
		}
		if uid != c.uid {
			t.Errorf("%s: the UID is %q, want %q", name, uid, c.uid)
		}
	}
}

func TestReadStoredGetsTheWholeIdentityInAnyOrder(t *testing.T) {
	want := metav1.ObjectMeta{Namespace: "n", Name: "a-1", GenerateName: "a-", UID: "u", OwnerReferences: []metav1.OwnerReference{{Name: "o"}}}
	for _, metadata := range []string{
		`"name":"a-1","generateName":"a-","namespace":"n","uid":"u","labels":{"name":"b"},"ownerReferences":[{"name":"o"}],"managedFields":[{}]`,
		`"generateName": "a-", "managedFields": [{"uid": "v"}], "name": "\u0061-1", "namespace": "n", "ownerReferences": [{"name": "o"}], "uid": "u"`,
	} {
		got, err := readStored(&proxy.Answer{Body: []byte(`{"metadata":{` + metadata + `}}`)})
		if err != nil || !cmp.Equal(got.ObjectMeta, want) {
			t.Errorf("%s: got %+v, %v", metadata, got, err)
		}
	}
}

// Its metadata has a name, but nothing else shows that a stored pod was made from it.
func TestUnreadableBodyIsNeverGivenANamesake(t *testing.T) {
	inBubble(t, setup{}, func(f *fixture) {
		f.setFault(onCreates(func(http.ResponseWriter, *http.Request) {
			f.store(worker("a"))
			panic(http.ErrAbortHandler)
		}))
		body := `{"apiVersion":"v1","kind":"Pod","metadata":{"name":"a"},"spec":{"hostname":1}}`
		if got := f.post(f.t.Context(), podsPath, as("manager"), []byte(body)); got.code != http.StatusBadGateway {
			f.t.Errorf("got %+v, want 502", got)
		}
	})
}

func TestPodThatCannotBeReadCountsAgainstItsWorkload(t *testing.T) {
	inBubble(t, setup{}, func(f *fixture) {
		f.setFault(refusing(http.StatusBadRequest, metav1.StatusReasonBadRequest, "no such quantity"))
		body := `{"metadata":{"labels":{"app":"etl"}},"spec":{"containers":[{"resources":{"limits":{"memory":"1GB"}}}]}}`
		f.post(f.t.Context(), podsPath, as("manager"), []byte(body))
		if got := f.want(breaker.Closed, 0, 0, 1); got.Name != "jobs/etl" {
			f.t.Errorf("the workload is %s", got.Name)
		}
	})
}

func BenchmarkReadPod(b *testing.B) {
	body := samplePod(b, "spark")
	pod := readSent(nil, samplePod(b, "flink")) // which has the longer command
	var known siblings
	for name, read := range map[string]func(){
		"server's decoder": func() { _, _ = decode(nil, body, &corev1.Pod{}) },
		"template":         func() { templateOf(pod) },
		"sent":             func() { readSent(nil, body) },
		"sibling":          func() { known.read(nil, body) },
		"stored":           func() { _, _ = readStored(&proxy.Answer{Body: body}) },
	} {
		b.Run(name, func(b *testing.B) {
			b.ReportAllocs()
			for b.Loop() {
				read()
			}
		})
	}
}
