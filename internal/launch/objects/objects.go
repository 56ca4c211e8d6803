// Package objects reads and writes the few API objects in which the chart's pods keep what they share.
// It speaks JSON by path, which keeps client-go's typed clients out of every sidecar.
package objects

import (
	"context"
	"encoding/json"
	"fmt"
	"strings"
	"time"

	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/validation"
	"k8s.io/client-go/rest"
)

const timeout = 5 * time.Second

// A Name is that of an object in a namespace.
type Name struct{ Namespace, Name string }

// ParseName reads NAMESPACE/NAME.
func ParseName(text string) (Name, error) {
	namespace, name, _ := strings.Cut(text, "/")
	if validation.IsDNS1123Label(namespace) != nil || validation.IsDNS1123Subdomain(name) != nil {
		return Name{}, fmt.Errorf("got %.70q, want NAMESPACE/NAME", text)
	}
	return Name{namespace, name}, nil
}

func (n Name) String() string { return n.Namespace + "/" + n.Name }

// Path is the object's among a resource, such as "secrets", of an API, such as "/api/v1".
func (n Name) Path(api, resource string) string {
	return api + "/namespaces/" + n.Namespace + "/" + resource + "/" + n.Name
}

// Get reads an object.
func Get[T any](ctx context.Context, client *rest.RESTClient, path string) (*T, error) {
	return do[T](ctx, client.Get().AbsPath(path))
}

// Create stores a new object at its path.
func Create[T any](ctx context.Context, client *rest.RESTClient, path string, object *T) (*T, error) {
	return send(ctx, client.Post().AbsPath(path[:strings.LastIndexByte(path, '/')]).SetHeader("Content-Type", runtime.ContentTypeJSON), object)
}

// Update replaces an object, unless it has changed since it was read.
func Update[T any](ctx context.Context, client *rest.RESTClient, path string, object *T) (*T, error) {
	return send(ctx, client.Put().AbsPath(path).SetHeader("Content-Type", runtime.ContentTypeJSON), object)
}

// Patch sets the fields that change has.
func Patch[T any](ctx context.Context, client *rest.RESTClient, path string, change *T) error {
	_, err := send(ctx, client.Patch(types.StrategicMergePatchType).AbsPath(path), change)
	return err
}

func send[T any](ctx context.Context, request *rest.Request, object *T) (*T, error) {
	body, err := json.Marshal(object)
	if err != nil {
		return nil, err
	}
	return do[T](ctx, request.Body(body))
}

func do[T any](ctx context.Context, request *rest.Request) (*T, error) {
	result := request.SetHeader("Accept", runtime.ContentTypeJSON).Timeout(timeout).MaxRetries(0).Do(ctx)
	if err := result.Error(); err != nil {
		return nil, err
	}
	body, _ := result.Raw()
	object := new(T)
	return object, json.Unmarshal(body, object)
}
