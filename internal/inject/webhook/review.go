package webhook

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"io"
	"log/slog"
	"net/http"
	"strconv"
	"strings"
	"time"

	admissionv1 "k8s.io/api/admission/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	kjson "k8s.io/apimachinery/pkg/util/json"

	"github.com/rmproxy/rmproxy/internal/inject"
	"github.com/rmproxy/rmproxy/internal/inject/manifest"
)

const (
	// maxReviewSize is room for the API server's largest object, 3 MiB, with its envelope.
	maxReviewSize = 4 << 20
	// noteAnnotation repeats a warning, which nobody sees if a controller made the pod.
	noteAnnotation = "rmproxy/note"
	// listTimeout leaves time to answer within the chart's 5 s.
	listTimeout = 2 * time.Second
)

type reviewer struct {
	sidecar     func() inject.Options
	limitRanges func(ctx context.Context, namespace string) ([]corev1.LimitRange, error)
	log         *slog.Logger
}

func (r *reviewer) ServeHTTP(w http.ResponseWriter, request *http.Request) {
	body, err := io.ReadAll(http.MaxBytesReader(w, request.Body, maxReviewSize))
	if _, tooLarge := errors.AsType[*http.MaxBytesError](err); tooLarge {
		http.Error(w, "want a review of 4 MiB at most", http.StatusRequestEntityTooLarge)
		return
	}
	var review admissionv1.AdmissionReview
	if err != nil || kjson.Unmarshal(body, &review) != nil || review.Request == nil ||
		review.GroupVersionKind() != admissionv1.SchemeGroupVersion.WithKind("AdmissionReview") {
		http.Error(w, "want an AdmissionReview of admission.k8s.io/v1 with a request", http.StatusBadRequest)
		return
	}
	w.Header().Set("Content-Type", "application/json")
	// If the API server has left, it admits the pod as it is.
	_ = json.NewEncoder(w).Encode(admissionv1.AdmissionReview{TypeMeta: review.TypeMeta, Response: r.answer(request.Context(), review.Request)})
}

func (r *reviewer) answer(ctx context.Context, request *admissionv1.AdmissionRequest) *admissionv1.AdmissionResponse {
	response := &admissionv1.AdmissionResponse{UID: request.UID, Allowed: true}
	if request.Kind != (metav1.GroupVersionKind{Version: "v1", Kind: "Pod"}) {
		response.Warnings = misplaced(request)
		return response
	}
	var pod corev1.Pod
	if request.Operation != admissionv1.Create || kjson.Unmarshal(request.Object.Raw, &pod) != nil || !inject.Asks(pod.ObjectMeta) {
		return response
	}
	log := r.log.With("namespace", request.Namespace, "pod", cmp.Or(pod.Name, pod.GenerateName))
	target := inject.Target{Pod: &pod, Admitted: true}
	// Workers inherit the label by the thousand, and must not each cost a call.
	if r.limitRanges != nil && !inject.IsWorker(target) {
		target.LimitRanges = r.list(ctx, request.Namespace, log)
	}
	result, err := inject.Plan(target, r.sidecar())
	switch {
	case err != nil:
		result.Note, _, _ = strings.Cut("no sidecar: "+err.Error(), "\n")
		log.Warn("not injected", "cause", withoutValues(err))
	case result.LeftAlone:
		return response
	default:
		log.Info("injected")
	}
	if result.Note != "" {
		response.Warnings = []string{"rmproxy: " + result.Note}
		size := len(noteAnnotation) + len(result.Note)
		for _, edit := range result.Edits {
			size += len(edit.Value) // it may be an annotation
		}
		if inject.HasRoom(&pod, size) {
			result.Edits = append(result.Edits, inject.Annotate(noteAnnotation, result.Note))
		}
	}
	if len(result.Edits) > 0 {
		response.Patch, response.PatchType = jsonPatch(request.Object.Raw, result.Edits), new(admissionv1.PatchTypeJSONPatch)
	}
	return response
}

// withoutValues keeps an annotation's value out of the log. The note, which only the pod's readers see, quotes it.
func withoutValues(err error) string {
	if bad, ok := errors.AsType[*inject.AnnotationError](err); ok {
		return "the annotation " + bad.Name + " is not valid, and " + noteAnnotation + " says why"
	}
	return err.Error()
}

// list returns none if it fails: most namespaces have none, and their pods should still be guarded.
func (r *reviewer) list(ctx context.Context, namespace string, log *slog.Logger) []corev1.LimitRange {
	ctx, cancel := context.WithTimeout(ctx, listTimeout)
	defer cancel()
	ranges, err := r.limitRanges(ctx, namespace)
	if err != nil {
		log.Warn("the sidecar is not fitted to the namespace's LimitRanges", "cause", err.Error())
	}
	return ranges
}

// misplaced warns of the settings on an object that its pods will not get. To copy them
// would restart those pods, and set the object at odds with whatever applies it.
func misplaced(request *admissionv1.AdmissionRequest) (warnings []string) {
	for _, note := range manifest.Misplaced(request.Kind.Group, request.Kind.Kind, request.Object.Raw) {
		warnings = append(warnings, "rmproxy: "+note)
	}
	return warnings
}

type operation struct {
	Op    string          `json:"op"`
	Path  string          `json:"path"`
	Value json.RawMessage `json:"value"`
}

var escaper = strings.NewReplacer("~", "~0", "/", "~1")

// jsonPatch words edits as RFC 6902 does, where a map or list must be added before what goes in it.
func jsonPatch(pod []byte, edits []inject.Edit) []byte {
	var root any
	_ = json.Unmarshal(pod, &root) // It has been decoded before.
	var operations []operation
	made := map[string]bool{}
	for _, edit := range edits {
		node, pointer, last := root, "", len(edit.Path)-1
		for i, step := range edit.Path[:last] {
			node, pointer = child(node, step), pointer+"/"+escaper.Replace(step)
			if node == nil && !made[pointer] {
				made[pointer] = true
				empty := "{}"
				if edit.Insert && i == last-1 {
					empty = "[]"
				}
				operations = append(operations, operation{"add", pointer, json.RawMessage(empty)})
			}
		}
		op := "add"
		if _, inList := node.([]any); inList && !edit.Insert {
			op = "replace"
		}
		operations = append(operations, operation{op, pointer + "/" + escaper.Replace(edit.Path[last]), edit.Value})
	}
	patch, _ := json.Marshal(operations) // Its values are JSON already.
	return patch
}

func child(node any, step string) any {
	switch node := node.(type) {
	case map[string]any:
		return node[step]
	case []any:
		if i, err := strconv.Atoi(step); err == nil && i < len(node) {
			return node[i]
		}
	}
	return nil
}
