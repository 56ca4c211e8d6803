package podwatch

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net/http"
	"time"

	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/rest"

	"github.com/rmproxy/rmproxy/internal/front"
	"github.com/rmproxy/rmproxy/internal/front/kube/batch"
)

const listTimeout = 15 * time.Second

// A Kind is a sort of object whose creates are guarded.
type Kind int

// The kinds.
const (
	Pod Kind = iota
	Job
)

// Kinds are all of them.
var Kinds = [...]Kind{Pod, Job}

var kindNames = [...]struct{ kind, group, version, root, resource string }{
	Pod: {"Pod", "", "v1", "/api/v1", "pods"},
	Job: {"Job", "batch", "batch/v1", "/apis/batch/v1", "jobs"},
}

// TypeMeta names the kind in a body.
func (k Kind) TypeMeta() metav1.TypeMeta {
	return metav1.TypeMeta{Kind: kindNames[k].kind, APIVersion: kindNames[k].version}
}

// Group names its API in a Role.
func (k Kind) Group() string { return kindNames[k].group }

// Root begins its paths.
func (k Kind) Root() string { return kindNames[k].root }

// Resource names it in a path or a Role.
func (k Kind) Resource() string { return kindNames[k].resource }

// A Scope is the pods that one list or watch covers.
type Scope struct {
	Namespace string
	Selector  string // "" is the whole namespace
}

func (s Scope) String() string { return s.Namespace + "/" + s.Selector }

// A Client has the proxy's own credentials.
type Client struct {
	REST      *rest.RESTClient
	Transport *http.Transport // the one under REST
	Kind      Kind
}

// Of returns a client for another kind.
func (c Client) Of(kind Kind) Client {
	c.Kind = kind
	return c
}

// In aims a request at the client's kind in a namespace.
func (c Client) In(namespace string, request *rest.Request) *rest.Request {
	return request.AbsPath(c.Kind.Root()).Namespace(namespace).Resource(c.Kind.Resource()).MaxRetries(0)
}

// List returns one page of pods, or of the stand-ins of Jobs.
func (c Client) List(ctx context.Context, scope Scope, options metav1.ListOptions) (*corev1.PodList, error) {
	var page corev1.PodList
	if c.Kind == Pod {
		return &page, c.request(scope, options).Timeout(listTimeout).Do(ctx).Into(&page)
	}
	jobs, err := c.listJobs(ctx, scope, options)
	page.ListMeta = jobs.ListMeta
	for i := range jobs.Items {
		page.Items = append(page.Items, *batch.StandIn(&jobs.Items[i]))
	}
	return &page, err
}

func (c Client) listJobs(ctx context.Context, scope Scope, options metav1.ListOptions) (*batchv1.JobList, error) {
	var page batchv1.JobList
	return &page, c.Of(Job).request(scope, options).Timeout(listTimeout).Do(ctx).Into(&page)
}

// ErrNoPod is wrapped by Find's error if the pod does not exist.
var ErrNoPod = errors.New("there is no pod")

// Find returns one pod, and the present version. It needs only the right to list.
func (c Client) Find(ctx context.Context, namespace, name string) (*corev1.Pod, string, error) {
	list, err := c.List(ctx, Scope{Namespace: namespace}, named(name))
	if err != nil || len(list.Items) == 0 {
		return nil, "", cmp.Or(err, front.OwnError(fmt.Errorf("%w %q in namespace %q", ErrNoPod, name, namespace)))
	}
	return &list.Items[0], list.ResourceVersion, nil
}

// FindJob returns nil if there is none.
func (c Client) FindJob(ctx context.Context, namespace, name string) (*batchv1.Job, error) {
	list, err := c.listJobs(ctx, Scope{Namespace: namespace}, named(name))
	if err != nil || len(list.Items) == 0 {
		return nil, err
	}
	return &list.Items[0], nil
}

func named(name string) metav1.ListOptions {
	return metav1.ListOptions{FieldSelector: "metadata.name=" + name}
}

func (c Client) request(scope Scope, options metav1.ListOptions) *rest.Request {
	options.LabelSelector = scope.Selector
	return c.In(scope.Namespace, c.REST.Get()).SpecificallyVersionedParams(&options, metav1.ParameterCodec, metav1.SchemeGroupVersion)
}
