package kube

import (
	"bytes"
	"cmp"
	"errors"
	"net/http"
	"sync"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"
	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"

	"github.com/rmproxy/rmproxy/internal/front"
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
		return readLabelled(body)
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

// readLabelled returns what names a pod's workload, from a body that is of no other use.
func readLabelled(body []byte) *corev1.Pod {
	var m struct {
		Name   string                  `json:"name"`
		Prefix string                  `json:"generateName"`
		Owners []metav1.OwnerReference `json:"ownerReferences"`
		Labels map[string]string       `json:"labels"`
	}
	decoder := jsontext.NewDecoder(bytes.NewBuffer(body))
	if seekMember(decoder, "metadata") != nil || json.UnmarshalDecode(decoder, &m) != nil {
		return &corev1.Pod{}
	}
	return &corev1.Pod{ObjectMeta: metav1.ObjectMeta{Name: m.Name, GenerateName: m.Prefix, OwnerReferences: m.Owners, Labels: m.Labels}}
}

// readStored returns at least the identity of the pod that a create has stored. Its state is
// left for the watch to tell.
func readStored(answer *proxy.Answer) (*corev1.Pod, error) {
	if pod := new(corev1.Pod); isJSON(answer.Header) && readIdentity(answer.Body, &pod.ObjectMeta) == nil {
		return pod, nil
	}
	return decodeAnswer(answer, &corev1.Pod{})
}

var decoders = sync.Pool{New: func() any { return new(jsontext.Decoder) }}

// ownersOf returns a list that siblings share. The server has written the text, so it is valid.
var ownersOf = front.Repeated(func(text string) (owners []metav1.OwnerReference) {
	_ = json.Unmarshal([]byte(text), &owners)
	return owners
})

// readIdentity reads the metadata by which a pod is followed, and no more.
func readIdentity(answer []byte, into *metav1.ObjectMeta) error {
	decoder := decoders.Get().(*jsontext.Decoder)
	defer decoders.Put(decoder)
	decoder.Reset(bytes.NewBuffer(answer), jsontext.AllowDuplicateNames(true)) // which it reads in place
	if err := cmp.Or(seekMember(decoder, "metadata"), enterObject(decoder)); err != nil {
		return err
	}
	for decoder.PeekKind() != '}' {
		name, err := decoder.ReadValue()
		switch text := textOf(into, name); {
		case err != nil:
		case string(name) == `"managedFields"` && into.UID != "": // they come last, and are most of the answer
			return nil
		case text != nil:
			var token jsontext.Token
			token, err = decoder.ReadToken()
			*text = token.String()
		case string(name) == `"ownerReferences"`:
			var owners jsontext.Value
			owners, err = decoder.ReadValue()
			into.OwnerReferences = ownersOf(string(owners))
		default:
			_, err = decoder.ReadValue()
		}
		if err != nil {
			return err
		}
	}
	return nil
}

func textOf(m *metav1.ObjectMeta, name jsontext.Value) *string {
	switch string(name) {
	case `"namespace"`:
		return &m.Namespace
	case `"name"`:
		return &m.Name
	case `"generateName"`:
		return &m.GenerateName
	case `"uid"`:
		return (*string)(&m.UID)
	}
	return nil
}

func enterObject(decoder *jsontext.Decoder) error {
	if token, err := decoder.ReadToken(); err != nil || token.Kind() != '{' {
		return errors.New("not an object")
	}
	return nil
}

// seekMember reads an object as far as the value of the named member.
func seekMember(decoder *jsontext.Decoder, name string) error {
	err := enterObject(decoder)
	for err == nil {
		var token jsontext.Token
		if token, err = decoder.ReadToken(); err != nil || token.String() == name {
			break
		}
		err = decoder.SkipValue()
	}
	return err
}

// isJSON knows the spellings that clients use. Others are left to decode.
func isJSON(header http.Header) bool {
	switch header.Get("Content-Type") {
	case "", runtime.ContentTypeJSON, runtime.ContentTypeJSON + "; charset=utf-8":
		return true
	}
	return false
}
