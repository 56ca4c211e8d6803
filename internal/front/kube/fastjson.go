package kube

import (
	"bytes"
	"errors"
	"net/http"
	"sync"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"
	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/types"

	"github.com/rmproxy/rmproxy/internal/front/kube/podwatch"
	"github.com/rmproxy/rmproxy/proxy"
)

// The API server's decoder would cost more than all else that the proxy does for a create. This
// file reads JSON with encoding/json/v2's rules. Like the API server's they are case-sensitive,
// and they reject what two decoders might read differently: a repeated name, and invalid UTF-8.
// Whatever they reject goes to decode.

// readSent returns a create's pod. Of one that the API server will not be able to read either,
// it returns only the metadata, or nothing, so that the refusal may count against its workload.
func readSent(header http.Header, body []byte) *corev1.Pod {
	if len(body) > usualBodyBytes {
		decodingLarge.Lock()
		defer decodingLarge.Unlock()
	}
	if isJSON(header) {
		if pod, ok := readStrictly(body); ok {
			return pod
		}
	}
	pod, err := decode(header, body, &corev1.Pod{})
	if err != nil {
		var m labelled
		if !readMetadata(header, body, &m) {
			return &corev1.Pod{}
		}
		pod = m.pod()
		pod.Labels = m.Labels
	}
	return pod
}

func readStrictly(body []byte) (*corev1.Pod, bool) {
	pod := &corev1.Pod{}
	return pod, json.Unmarshal(body, pod) == nil && pod.TypeMeta == podwatch.Pod.TypeMeta()
}

func readJob(header http.Header, body []byte) (*batchv1.Job, error) {
	if len(body) > usualBodyBytes {
		decodingLarge.Lock()
		defer decodingLarge.Unlock()
	}
	job := &batchv1.Job{}
	if isJSON(header) && json.Unmarshal(body, job) == nil && job.TypeMeta == podwatch.Job.TypeMeta() {
		return job, nil
	}
	return decode(header, body, &batchv1.Job{})
}

// readStored returns at least the identity of the pod that a create has stored. Its state is
// left for the watch to tell.
func readStored(answer *proxy.Answer) (*corev1.Pod, error) {
	var m identity
	if readMetadata(answer.Header, answer.Body, &m) {
		return m.pod(), nil
	}
	return decodeAnswer(answer, &corev1.Pod{})
}

// decoders are reused, as each has a cache of strings that is larger than most pods.
var decoders = sync.Pool{New: func() any { return new(jsontext.Decoder) }}

// An identity is the metadata by which a pod is followed.
type identity struct {
	Namespace string                  `json:"namespace"`
	Name      string                  `json:"name"`
	Prefix    string                  `json:"generateName"`
	UID       types.UID               `json:"uid"`
	Owners    []metav1.OwnerReference `json:"ownerReferences"`
}

type labelled struct {
	identity
	Labels map[string]string `json:"labels"`
}

func (m identity) pod() *corev1.Pod {
	return &corev1.Pod{ObjectMeta: metav1.ObjectMeta{
		Namespace: m.Namespace, Name: m.Name, GenerateName: m.Prefix, UID: m.UID, OwnerReferences: m.Owners,
	}}
}

// readMetadata reads no further, and reports whether it could.
func readMetadata[M identity | labelled](header http.Header, body []byte, into *M) bool {
	decoder := decoders.Get().(*jsontext.Decoder)
	defer decoders.Put(decoder)
	decoder.Reset(bytes.NewBuffer(body)) // which it reads in place
	return isJSON(header) && seekMember(decoder, "metadata") == nil && json.UnmarshalDecode(decoder, into) == nil
}

// seekMember reads an object as far as the value of the named member.
func seekMember(decoder *jsontext.Decoder, name string) error {
	if token, err := decoder.ReadToken(); err != nil || token.Kind() != '{' {
		return errors.New("not an object")
	}
	for {
		token, err := decoder.ReadToken()
		if err != nil || token.String() == name {
			return err
		}
		if err := decoder.SkipValue(); err != nil {
			return err
		}
	}
}

// isJSON knows the spellings that clients use. Others are left to decode.
func isJSON(header http.Header) bool {
	switch header.Get("Content-Type") {
	case "", runtime.ContentTypeJSON, runtime.ContentTypeJSON + "; charset=utf-8":
		return true
	}
	return false
}
