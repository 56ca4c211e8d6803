// Package kubesim is the pods API of a Kubernetes cluster, in memory, for the
// demo and for tests. It opens no socket and starts no goroutine, so it runs
// inside testing/synctest. Nothing schedules or starts a pod: the caller plays
// the kubelet with [Cluster.Update].
package kubesim

import (
	"fmt"
	"maps"
	"net/http"
	"slices"
	"strconv"
	"sync"
	"sync/atomic"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
)

// HistoryLimit is how many changes a watch may fall behind before it gets 410 Gone.
const HistoryLimit = 1000

var podsResource = corev1.Resource("pods")

// A Cluster stores pods and serves them under /api/v1/namespaces/NS/pods.
// It is safe for concurrent use.
type Cluster struct {
	// Set these before it serves. The functions run under the cluster's lock, and must not call the cluster.

	// Protobuf has lists and watches answered in that form, where the client prefers it.
	Protobuf bool
	// Admit may refuse a pod, as a quota does. It is asked about dry runs too, and before the name is checked.
	Admit func(*corev1.Pod) *apierrors.StatusError
	// Changed is told of each write. It must not edit the pod.
	Changed func(pod *corev1.Pod, deleted bool)

	mux     http.ServeMux
	creates atomic.Int64

	mu      sync.Mutex
	pods    map[string]*corev1.Pod // replaced, never edited, so readers need no lock
	version int                    // of the last change
	history []change               // the last changes, oldest first
	changed chan struct{}          // closed and replaced at each change
}

// A change is one write. before is nil for a create.
type change struct {
	before, after *corev1.Pod
	deleted       bool
}

// New returns a cluster with no pods.
func New() *Cluster {
	c := &Cluster{
		pods:    map[string]*corev1.Pod{},
		version: 1, // to a client, 0 means "any version"
		changed: make(chan struct{}),
	}
	const pods = "/api/v1/namespaces/{namespace}/pods"
	c.mux.HandleFunc("POST "+pods, c.serveCreate)
	c.mux.HandleFunc("GET "+pods, c.serveList)
	c.mux.HandleFunc("GET "+pods+"/{name}", servePod(c.get))
	c.mux.HandleFunc("DELETE "+pods+"/{name}", servePod(c.Delete))
	c.mux.HandleFunc("PATCH "+pods+"/{name}", c.servePatch)
	c.mux.HandleFunc("POST /apis/authorization.k8s.io/v1/selfsubjectaccessreviews", allowAll)
	return c
}

// Creates counts the pod POSTs received, whatever their answer.
func (c *Cluster) Creates() int { return int(c.creates.Load()) }

// Pods returns a copy of every pod, ordered by namespace and name.
func (c *Cluster) Pods() []corev1.Pod {
	pods, _ := c.list(func(*corev1.Pod) bool { return true })
	return pods
}

// Update edits a pod, if it exists, and tells the watches.
// The edit runs under the cluster's lock and must not call the cluster.
func (c *Cluster) Update(namespace, name string, edit func(*corev1.Pod)) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if before, ok := c.pods[key(namespace, name)]; ok {
		after := before.DeepCopy()
		edit(after)
		c.commit(change{before: before, after: after})
	}
}

// Create stores a pod, as a controller would. Its UID, and any name that it is given, follow from the cluster's version.
func (c *Cluster) Create(pod *corev1.Pod, dryRun bool) *apierrors.StatusError {
	c.mu.Lock()
	defer c.mu.Unlock()
	if pod.Name == "" {
		pod.Name = fmt.Sprintf("%s%08x", pod.GenerateName, c.version)
	}
	pod.TypeMeta = typeMeta("Pod")
	pod.UID = types.UID(fmt.Sprint("pod-", c.version))
	pod.CreationTimestamp = metav1.Now()
	pod.Status = corev1.PodStatus{Phase: corev1.PodPending}
	if c.Admit != nil {
		if err := c.Admit(pod); err != nil {
			return err
		}
	}
	if _, taken := c.pods[key(pod.Namespace, pod.Name)]; taken {
		return apierrors.NewAlreadyExists(podsResource, pod.Name)
	}
	if !dryRun {
		c.commit(change{after: pod})
	}
	return nil
}

func (c *Cluster) get(namespace, name string) (*corev1.Pod, bool) {
	c.mu.Lock()
	defer c.mu.Unlock()
	pod, ok := c.pods[key(namespace, name)]
	return pod, ok
}

// Delete removes a pod at once, if it exists, tells the watches and returns it.
func (c *Cluster) Delete(namespace, name string) (*corev1.Pod, bool) {
	c.mu.Lock()
	defer c.mu.Unlock()
	before, ok := c.pods[key(namespace, name)]
	if !ok {
		return nil, false
	}
	after := before.DeepCopy()
	c.commit(change{before: before, after: after, deleted: true})
	return after, true
}

// list returns copies of the matching pods and the version they were read at.
func (c *Cluster) list(match matcher) ([]corev1.Pod, int) {
	c.mu.Lock()
	defer c.mu.Unlock()
	pods := []corev1.Pod{} // "items": [], not null
	for _, k := range slices.Sorted(maps.Keys(c.pods)) {
		if pod := c.pods[k]; match(pod) {
			pods = append(pods, *pod.DeepCopy())
		}
	}
	return pods, c.version
}

// since returns the changes after a version, and a channel that the next one
// closes. ok is false if the history no longer reaches that far back.
func (c *Cluster) since(version int) (changes []change, next <-chan struct{}, ok bool) {
	c.mu.Lock()
	defer c.mu.Unlock()
	behind := max(c.version-version, 0)
	if behind > len(c.history) {
		return nil, nil, false
	}
	return c.history[len(c.history)-behind:], c.changed, true
}

// commit needs c.mu held.
func (c *Cluster) commit(ch change) {
	c.version++
	ch.after.ResourceVersion = strconv.Itoa(c.version)
	if k := key(ch.after.Namespace, ch.after.Name); ch.deleted {
		delete(c.pods, k)
	} else {
		c.pods[k] = ch.after
	}
	c.history = append(c.history, ch)
	c.history = c.history[max(len(c.history)-HistoryLimit, 0):]
	if c.Changed != nil {
		c.Changed(ch.after, ch.deleted)
	}
	close(c.changed)
	c.changed = make(chan struct{})
}

func key(namespace, name string) string { return namespace + "/" + name }
