package kubesim

import (
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"strconv"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/fields"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/serializer"
	"k8s.io/apimachinery/pkg/util/validation/field"
	"k8s.io/apimachinery/pkg/watch"
)

// decoder tells JSON, YAML and protobuf apart by their first bytes.
var decoder = func() runtime.Decoder {
	scheme := runtime.NewScheme()
	scheme.AddKnownTypes(corev1.SchemeGroupVersion, &corev1.Pod{})
	return serializer.NewCodecFactory(scheme).UniversalDeserializer()
}()

// ServeHTTP answers in JSON, but for what Protobuf says, and checks no credentials.
func (c *Cluster) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	w.Header().Set("Content-Type", runtime.ContentTypeJSON)
	// net/http adds a Date, but a test may call the handler without a server.
	w.Header().Set("Date", time.Now().UTC().Format(http.TimeFormat))
	c.mux.ServeHTTP(w, r)
}

func (c *Cluster) serveCreate(w http.ResponseWriter, r *http.Request) {
	c.creates.Add(1)
	pod, err := readPod(r)
	if err == nil {
		err = c.Create(pod, r.URL.Query().Has("dryRun"))
	}
	if err != nil {
		fail(w, err)
		return
	}
	reply(w, http.StatusCreated, pod)
}

func readPod(r *http.Request) (*corev1.Pod, *apierrors.StatusError) {
	body, _ := io.ReadAll(r.Body) // one that is cut short fails to decode
	pod := new(corev1.Pod)
	if _, _, err := decoder.Decode(body, nil, pod); err != nil {
		return nil, apierrors.NewBadRequest(err.Error())
	}
	if pod.Name == "" && pod.GenerateName == "" {
		missing := field.Required(field.NewPath("metadata", "name"), "name or generateName is required")
		return nil, apierrors.NewInvalid(corev1.SchemeGroupVersion.WithKind("Pod").GroupKind(), "", field.ErrorList{missing})
	}
	pod.Namespace = r.PathValue("namespace")
	return pod, nil
}

func servePod(find func(namespace, name string) (*corev1.Pod, bool)) http.HandlerFunc {
	return func(w http.ResponseWriter, r *http.Request) {
		if pod, ok := find(r.PathValue("namespace"), r.PathValue("name")); ok {
			reply(w, http.StatusOK, pod)
		} else {
			fail(w, apierrors.NewNotFound(podsResource, r.PathValue("name")))
		}
	}
}

func (c *Cluster) serveList(w http.ResponseWriter, r *http.Request) {
	match, err := parseSelectors(r)
	if err != nil {
		fail(w, apierrors.NewBadRequest(err.Error()))
		return
	}
	if watching, _ := strconv.ParseBool(r.FormValue("watch")); watching {
		c.serveWatch(w, r, match)
		return
	}
	pods, version := c.list(match)
	list := &corev1.PodList{TypeMeta: typeMeta("PodList"), ListMeta: metav1.ListMeta{ResourceVersion: strconv.Itoa(version)}, Items: pods}
	if c.choosesProtobuf(w, r) {
		_, _ = w.Write(envelope(list))
	} else {
		reply(w, http.StatusOK, list)
	}
}

type matcher func(*corev1.Pod) bool

func parseSelectors(r *http.Request) (matcher, error) {
	byLabel, err := labels.Parse(r.FormValue("labelSelector"))
	if err != nil {
		return nil, err
	}
	byField, err := fields.ParseSelector(r.FormValue("fieldSelector"))
	if err != nil {
		return nil, err
	}
	return func(pod *corev1.Pod) bool {
		return pod.Namespace == r.PathValue("namespace") &&
			byLabel.Matches(labels.Set(pod.Labels)) &&
			byField.Matches(fields.Set{"metadata.name": pod.Name})
	}, nil
}

func reply(w http.ResponseWriter, code int, body runtime.Object) {
	w.WriteHeader(code)
	_ = json.NewEncoder(w).Encode(body) // fails only if the client has left
}

func fail(w http.ResponseWriter, err *apierrors.StatusError) {
	reply(w, int(err.ErrStatus.Code), status(err))
}

func status(err *apierrors.StatusError) *metav1.Status {
	s := err.Status()
	s.TypeMeta = typeMeta("Status")
	return &s
}

func typeMeta(kind string) metav1.TypeMeta { return metav1.TypeMeta{Kind: kind, APIVersion: "v1"} }

func (c *Cluster) serveWatch(w http.ResponseWriter, r *http.Request, match matcher) {
	var timeout <-chan time.Time
	if seconds, _ := strconv.Atoi(r.FormValue("timeoutSeconds")); seconds > 0 {
		timeout = time.After(time.Duration(seconds) * time.Second)
	}
	// Write errors are ignored: a client that has left ends the request's context.
	send := func(kind watch.EventType, object runtime.Object) {
		_ = json.NewEncoder(w).Encode(metav1.WatchEvent{Type: string(kind), Object: runtime.RawExtension{Object: object}})
	}
	if c.choosesProtobuf(w, r) {
		send = func(kind watch.EventType, object runtime.Object) { _, _ = w.Write(frame(kind, object)) }
	}

	version, _ := strconv.Atoi(r.FormValue("resourceVersion"))
	if version == 0 {
		var pods []corev1.Pod
		pods, version = c.list(match)
		for _, pod := range pods {
			send(watch.Added, &pod)
		}
	}
	for {
		changes, next, ok := c.since(version)
		if !ok {
			send(watch.Error, status(apierrors.NewResourceExpired(fmt.Sprint("too old resource version: ", version))))
			return
		}
		version += len(changes)
		for _, ch := range changes {
			if kind, seen := ch.through(match); seen {
				send(kind, ch.after)
			}
		}
		_ = http.NewResponseController(w).Flush()
		select {
		case <-next:
		case <-timeout:
			return
		case <-r.Context().Done():
			return
		}
	}
}

// through says how a change looks through a selector, which a pod can enter and leave.
func (ch change) through(match matcher) (kind watch.EventType, seen bool) {
	was := ch.before != nil && match(ch.before)
	is := !ch.deleted && match(ch.after)
	switch {
	case was && is:
		return watch.Modified, true
	case is:
		return watch.Added, true
	default:
		return watch.Deleted, was
	}
}
