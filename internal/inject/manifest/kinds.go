package manifest

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"

	"go.yaml.in/yaml/v3"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/rmproxy/rmproxy/internal/inject"
)

type kind struct{ group, name string }

// An injector edits the object at a place, and returns a note for the user or "".
type injector func(d *document, at []string) (note string, err error)

// A holder is a kind that is a pod, or has a template for one.
type holder struct {
	inject injector
	// metadata returns all places that may have the pod's settings. The first one counts.
	metadata func(object *yaml.Node) []metav1.ObjectMeta
}

var holders = map[kind]holder{
	{"", "Pod"}:                   podAt(),
	{"", "PodTemplate"}:           podAt("template"),
	{"", "ReplicationController"}: podAt("spec", "template"),
	{"apps", "Deployment"}:        podAt("spec", "template"),
	{"apps", "StatefulSet"}:       podAt("spec", "template"),
	{"apps", "DaemonSet"}:         podAt("spec", "template"),
	{"apps", "ReplicaSet"}:        podAt("spec", "template"),
	{"batch", "Job"}:              podAt("spec", "template"),
	{"batch", "CronJob"}:          podAt("spec", "jobTemplate", "spec", "template"),

	{"flink.apache.org", "FlinkDeployment"}:               {flinkDeployment, flinkMetadata},
	{"spark.apache.org", "SparkApplication"}:              apacheSpark.holder(),
	{"sparkoperator.k8s.io", "SparkApplication"}:          kubeflowSparkAt("spec").holder(),
	{"sparkoperator.k8s.io", "ScheduledSparkApplication"}: kubeflowSparkAt("spec", "template").holder(),
}

// kindOf takes what an object does not say from the list that it is in, as in a PodList.
func kindOf(object *yaml.Node, listed kind) kind {
	group, _, grouped := strings.Cut(textOf(object, "apiVersion"), "/")
	if !grouped {
		group = ""
	}
	name := textOf(object, "kind")
	switch {
	case name == "" && listed.name != "":
		return listed
	case name == "" && find(object, "spec") != nil:
		name = "Pod" // Flink and Spark take a template that does not say what it is.
	}
	return kind{group, name}
}

// A visitor is called for each object of a file.
type visitor func(d *document, at []string, k kind) error

func (d *document) visitObject(at []string, listed kind, visit visitor) error {
	object := d.find(at)
	if object.Kind != yaml.MappingNode {
		return errorAt(object, "got %s, want a Kubernetes object", describe(object))
	}
	k := kindOf(object, listed)
	item, isList := strings.CutSuffix(k.name, "List")
	items := find(object, "items")
	if !isList || items == nil || items.Kind != yaml.SequenceNode {
		return visit(d, at, k)
	}
	for i := range items.Content {
		if err := d.visitObject(slices.Concat(at, []string{"items", strconv.Itoa(i)}), kind{k.group, item}, visit); err != nil {
			return err
		}
	}
	return nil
}

func (d *document) injectObject(at []string, k kind) (err error) {
	object := d.find(at)
	var note string
	holder, known := holders[k]
	switch {
	case !known:
		note = passOver(object, k)
	case d.someAsk && !asks(object, k):
		note = "left alone: other pods here have the label " + inject.Label + `: "true", and it does not`
	default:
		if err = d.dropRepeatedKeys(object); err == nil {
			note, err = holder.inject(d, at)
		}
	}
	if obstacle, ok := errors.AsType[inject.ObstacleError](err); ok {
		note, err = "no sidecar: "+string(obstacle), nil
	}
	if known {
		d.pods++
		note = strings.TrimPrefix(strings.Join(append([]string{note}, holder.unreached(object)...), "; "), "; ")
	}
	if note != "" {
		title := fmt.Sprintf("%.70s", k.name)
		if name := textOf(object, "metadata", "name"); name != "" {
			title += fmt.Sprintf(" %.70q", name)
		}
		d.notes = append(d.notes, fmt.Sprintf("%s:%d: %s: %s", d.name, object.Line, title, note))
	}
	return err
}

func podAt(path ...string) holder {
	metadata := metadataAlong(path...)
	return holder{metadata: metadata, inject: func(d *document, object []string) (string, error) {
		at := slices.Concat(object, path)
		if isNull(d.find(at)) {
			return "", errorAt(d.find(object), "%s is missing, want a pod template", strings.Join(path, "."))
		}
		pod, err := d.decodePod(at)
		if err != nil {
			return "", err
		}
		result, err := d.plan(object, at, inject.Target{
			Pod: pod, Partial: len(path) == 0, Manager: d.options.Manager, Around: metadata(d.find(object))[1:],
		})
		if err != nil {
			return "", err
		}
		return result.Note, d.apply(at, result.Edits...)
	}}
}

// plan is inject.Plan for the template at a place in an object, with a line for each error.
func (d *document) plan(object, at []string, target inject.Target) (result inject.Result, err error) {
	if target.LimitRanges, err = d.limitRangesOf(object); err != nil {
		return result, err
	}
	target.Accounts = d.accountsOf(object)
	result, err = inject.Plan(target, d.options.Sidecar)
	if len(result.Edits) > 0 {
		d.injected++
	}
	if _, ok := errors.AsType[inject.ObstacleError](err); ok || err == nil {
		return result, err
	}
	n := cmp.Or(d.find(at), d.root)
	if bad, ok := errors.AsType[*inject.AnnotationError](err); ok {
		n = cmp.Or(d.find(at, "metadata", "annotations", bad.Name), d.find(object, "metadata", "annotations", bad.Name), n)
	}
	return result, errorAt(n, "%v", err)
}
