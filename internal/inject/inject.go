// Package inject decides how a job manager's pod gets the sidecar and is pointed at it.
// The webhook and the inject command both call Plan, and only apply its edits.
package inject

import (
	"encoding/json"
	"fmt"
	"slices"
	"strconv"
	"strings"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/rmproxy/rmproxy/internal/config"
)

// A Target is a pod, or a template for one.
type Target struct {
	Pod *corev1.Pod
	// Admitted says that the API server has already mounted the service account, if it ever will.
	Admitted bool
	// Partial says that it may be a template which Flink's or Spark's submitter will complete.
	Partial bool
	// Manager, if set, saves telling it from the pod.
	Manager Manager
	// Redirected says that the caller points the manager at the proxy, outside the pod.
	Redirected bool
	// Around has the metadata of the objects that hold the template, the nearest first.
	Around []metav1.ObjectMeta
	// Variables and JVMOptions are what an operator's own fields will give the manager.
	Variables  []Variable
	JVMOptions []string
	// HasEnvFrom says that those fields add variables that cannot be seen.
	HasEnvFrom bool
	// Resources replace the manager's own, as far as those fields tell, and Beside are the containers that they add.
	Resources corev1.ResourceRequirements
	Beside    []corev1.Container
	// LimitRanges are those of the pod's namespace, as far as they are known.
	LimitRanges []corev1.LimitRange
	// Accounts are its ServiceAccounts, likewise.
	Accounts []corev1.ServiceAccount
}

// A Result is what to do with a pod. With no edits, the pod is to stay as it is.
type Result struct {
	Edits []Edit
	// OuterEdits are to the Target's Variables, at their own paths.
	OuterEdits []Edit
	// LeftAlone says that the pod needs nothing, so that Note is no warning.
	LeftAlone bool
	// Note is for the user: why there are no edits, or a setting that is still to be made.
	Note string
}

// An ObstacleError is the reason why the sidecar would break a pod that is otherwise sound.
type ObstacleError string

func (o ObstacleError) Error() string { return string(o) }

// An AnnotationError is about the value of one of rmproxy's annotations.
type AnnotationError struct {
	Name string
	Err  error
}

func (e *AnnotationError) Error() string { return fmt.Sprintf("annotation %s: %v", e.Name, e.Err) }
func (e *AnnotationError) Unwrap() error { return e.Err }

// Plan returns the edits that add the sidecar and redirect the manager, to be applied in
// order. A worker gets none, and so does a pod that has had them.
func Plan(target Target, options Options) (Result, error) {
	p := &plan{Target: target, options: options}
	p.gatherSettings()
	switch wanted, known := config.ParseBool(p.wish); {
	case known && !wanted:
		return leftAlone(fmt.Sprintf("its label %s is %q", Label, p.wish)), nil
	case IsWorker(p.Target):
		return leftAlone("it is a worker"), nil
	case !known:
		return Result{}, ObstacleError(fmt.Sprintf(`its label %s is %.70q, want "true" or "false"`, Label, p.wish))
	}
	if own, at := findSidecar(p.Pod); own != nil {
		return p.revisit(own, at), nil
	}
	for _, step := range []func() error{p.recognize, p.findObstacle, p.addResources, p.addConfig, p.redirect, p.liftSparkLimit} {
		if err := step(); err != nil {
			return Result{}, err
		}
	}
	p.addSidecar() // last, since it may shift the containers' indexes
	p.label()
	return p.Result, nil
}

func leftAlone(reason string) Result { return Result{LeftAlone: true, Note: "left alone: " + reason} }

type plan struct {
	Target
	Result
	options Options

	wish     string   // the value of Label, wherever that stands
	warnings []string // of a revisit

	main   *corev1.Container // the manager's
	mainAt path
	// account is how the sidecar mounts the service account. If nil, the API server sees to that.
	account *corev1.VolumeMount
	// sparkLimitLifted makes it the sidecar's task to end the driver.
	sparkLimitLifted bool
	resources        corev1.ResourceRequirements // the sidecar's
}

func (p *plan) edit(edits ...Edit) { p.Edits = append(p.Edits, edits...) }

func (p *plan) note(text string) { p.Note = strings.TrimPrefix(p.Note+"; ", "; ") + text }

func findSidecar(pod *corev1.Pod) (*corev1.Container, path) {
	if i := indexOf(pod.Spec.InitContainers, ContainerName); i >= 0 {
		return &pod.Spec.InitContainers[i], initContainersPath.index(i)
	}
	if i := indexOf(pod.Spec.Containers, ContainerName); i >= 0 {
		return &pod.Spec.Containers[i], containersPath.index(i)
	}
	return nil, nil
}

func (p *plan) addConfig() error {
	if own, ok := p.Pod.Annotations[configAnnotation]; ok {
		if err := checkConfig("TOML", own); err != nil {
			return &AnnotationError{configAnnotation, err}
		}
	} else if p.options.Config != "" {
		p.edit(Annotate(configAnnotation, p.options.Config))
	}
	return nil
}

// End is the last step of a path that appends to a list.
const End = "-"

// An Edit is one change to a pod. Edits, and not a changed pod, are what injection returns, so
// that comments and the fields of a newer Kubernetes stay as they are.
type Edit struct {
	// Path has keys and list indexes. Whoever applies it makes the maps and lists that are missing.
	Path []string
	// Insert puts Value before that index of a list. Otherwise it sets a key.
	Insert bool
	Value  json.RawMessage
}

type path []string

func (p path) key(keys ...string) path { return slices.Concat(p, keys) }
func (p path) index(i int) path        { return p.key(strconv.Itoa(i)) }

// Set returns the edit that gives a key this value.
func Set[T any](at []string, value T) Edit {
	data, err := json.Marshal(value)
	if err != nil {
		panic(err) // Strings and API types always encode.
	}
	return Edit{Path: at, Value: data}
}

// Append returns the edit that adds to a list.
func Append[T any](list []string, value T) Edit { return insert(path(list).key(End), value) }

func insert[T any](at path, value T) Edit {
	edit := Set(at, value)
	edit.Insert = true
	return edit
}

// Annotate returns the edit that sets one of a pod's annotations.
func Annotate(name, value string) Edit { return Set(path{"metadata", "annotations", name}, value) }

// Named is a container or volume with nothing but its name.
type Named struct {
	Name string `json:"name"`
}
