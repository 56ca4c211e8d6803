package manifest

import (
	"fmt"
	"slices"
	"strings"

	"go.yaml.in/yaml/v3"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	kjson "k8s.io/apimachinery/pkg/util/json"

	"github.com/rmproxy/rmproxy/internal/inject"
)

// survey learns what one object means for the file's others, before any is changed.
func (d *document) survey(at []string, k kind) error {
	d.someAsk = d.someAsk || asks(d.find(at), k)
	var limits corev1.LimitRange
	// One that does not decode is for the API server to refuse.
	if k == (kind{"", "LimitRange"}) && kjson.Unmarshal(appendJSON(nil, d.find(at)), &limits) == nil {
		d.limitRanges = append(d.limitRanges, limits)
	}
	var account corev1.ServiceAccount
	if k == (kind{"", "ServiceAccount"}) && kjson.Unmarshal(appendJSON(nil, d.find(at)), &account) == nil {
		d.accounts = append(d.accounts, account)
	}
	return nil
}

// accountsOf returns the file's that are sure to be in the object's namespace.
func (d *document) accountsOf(object []string) []corev1.ServiceAccount {
	namespace := textOf(d.find(object), "metadata", "namespace")
	return slices.DeleteFunc(slices.Clone(d.accounts), func(a corev1.ServiceAccount) bool { return a.Namespace != namespace })
}

// limitRangesOf returns the file's and the cluster's. An object without a namespace may go to any.
func (d *document) limitRangesOf(object []string) ([]corev1.LimitRange, error) {
	namespace := textOf(d.find(object), "metadata", "namespace")
	ranges := slices.DeleteFunc(slices.Clone(d.limitRanges), func(r corev1.LimitRange) bool {
		return r.Namespace != namespace && r.Namespace != "" && namespace != ""
	})
	if d.options.LimitRanges == nil {
		return ranges, nil
	}
	live, err := d.options.LimitRanges(namespace)
	for _, r := range live {
		if !slices.ContainsFunc(ranges, func(newer corev1.LimitRange) bool { return newer.Name == r.Name }) {
			ranges = append(ranges, r)
		}
	}
	return ranges, err
}

// texts reads a mapping of scalars, and passes over whatever is not one.
func texts(n *yaml.Node) map[string]string {
	found := map[string]string{}
	if n = resolve(n); n != nil && n.Kind == yaml.MappingNode {
		for _, f := range fields(n) {
			found[f.key.Value] = textOf(f.value)
		}
	}
	return found
}

// metadataAt reads the labels and annotations at a path.
func metadataAt(n *yaml.Node, path ...string) metav1.ObjectMeta {
	n = find(n, path...)
	return metav1.ObjectMeta{Labels: texts(find(n, "labels")), Annotations: texts(find(n, "annotations"))}
}

// metadataAlong returns that of each object on the way to a template, the template's first.
func metadataAlong(path ...string) func(object *yaml.Node) []metav1.ObjectMeta {
	return func(object *yaml.Node) (places []metav1.ObjectMeta) {
		for depth := len(path); depth >= 0; depth-- {
			places = append(places, metadataAt(find(object, path[:depth]...), "metadata"))
		}
		return places
	}
}

// podKeys are signs that an object of an unknown kind makes pods.
var podKeys = []string{"containers", "container", "image", "podTemplate", "podSpec", "chart", "replicas"}

func mayMakePods(object *yaml.Node, k kind) (may bool) {
	if spec := find(object, "spec"); spec != nil && k.name != "CustomResourceDefinition" {
		walk(spec, func(n *yaml.Node) {
			for key := range texts(n) {
				may = may || slices.Contains(podKeys, key)
			}
		})
	}
	return may
}

// passOver returns the note for an object of a kind that injection does not know.
func passOver(object *yaml.Node, k kind) string {
	var notes []string
	if mayMakePods(object, k) || asks(object, k) {
		notes = append(notes, fmt.Sprintf("left alone: it may make pods, but its kind is not known in %.70q; the webhook takes any pod with the label %s",
			textOf(object, "apiVersion"), inject.Label))
	}
	return strings.Join(append(notes, ignoredInUnknownKind(object)...), "; ")
}
