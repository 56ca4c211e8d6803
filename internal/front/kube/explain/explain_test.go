package explain

import (
	"strings"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/rmproxy/rmproxy/internal/front/kube/manager"
)

func waiting(image, reason, message string) string {
	pod := &corev1.Pod{Spec: corev1.PodSpec{Containers: []corev1.Container{{Name: "main", Image: image}}}}
	return Waiting(pod, corev1.ContainerStatus{
		Name: "main", State: corev1.ContainerState{Waiting: &corev1.ContainerStateWaiting{Reason: reason, Message: message}},
	}).Text
}

func TestAPullSaysWhatToMendAndWhetherToWait(t *testing.T) {
	const image, long, short = "registry.example:5000/denied/worker:1", 8 * time.Minute, 2 * time.Minute
	airflow := manager.Traits{Pools: []manager.Pool{{}}}
	for message, want := range map[string]struct {
		gist string
		wait time.Duration
	}{
		"unexpected status: 503 Service Unavailable": {"the registry is unavailable", long},
		"502 Bad Gateway":                                     {"the registry is unavailable", long},
		"429 Too Many Requests - toomanyrequests":             {"the registry's rate limit is reached", long},
		"dial tcp: lookup registry.example: no such host":     {"no such host", long},
		"dial tcp 10.0.0.1:5000: i/o timeout":                 {"timeout", long},
		"context deadline exceeded":                           {"timeout", long},
		"dial tcp 10.0.0.1:5000: connect: connection refused": {"connection refused", long},
		"read: connection reset by peer":                      {"connection reset", long},
		"failed to resolve reference: not found":              {"not found", short},
		"401 Unauthorized":                                    {"the registry denies access", short},
		"pull access denied, repository does not exist":       {"it does not exist, or needs a pull secret", short},
		"x509: certificate signed by unknown authority":       {"its certificate has an unknown authority", short},
	} {
		got := waiting(image, "ImagePullBackOff", `Back-off pulling image "`+image+`": `+message)
		if got != "ImagePullBackOff: cannot pull "+image+": "+want.gist || airflow.WorthWaiting(got) != want.wait {
			t.Errorf("%s: got %q, worth %v", message, got, airflow.WorthWaiting(got))
		}
	}
}

func TestNoWordInAnImagesNameChangesItsCauseOrTheWait(t *testing.T) {
	airflow := manager.Traits{Pools: []manager.Pool{{}}}
	for _, test := range []struct {
		image, message, gist string
		wait                 time.Duration
	}{
		{"timeout-checker:1", `failed to resolve reference "docker.io/library/timeout-checker:1": not found`, "not found", 2 * time.Minute},
		{"r.example/timeouts:1", "HEAD request to https://r.example/v2/timeouts/manifests/1: 401 Unauthorized", "the registry denies access", 2 * time.Minute},
		{"unavailable:1", "pull access denied for unavailable, repository does not exist", "it does not exist, or needs a pull secret", 2 * time.Minute},
		{"gate", "502 Bad gateway", "the registry is unavailable", 8 * time.Minute},
		{"w:1", `Head "https://r.example/v2/w/manifests/1": EOF`, "the connection was closed", 8 * time.Minute},
		{"w:1", "dial tcp 10.0.0.1:443: connect: no route to host", "no route to the host", 8 * time.Minute},
		{"w:1", "pull QPS exceeded", "pull QPS exceeded", 8 * time.Minute},
	} {
		got := waiting(test.image, "ErrImagePull", test.message)
		if wait := airflow.WorthWaiting(got + " (node timeout-1)"); got != "ErrImagePull: cannot pull "+test.image+": "+test.gist || wait != test.wait {
			t.Errorf("%s: got %q, worth %v", test.message, got, wait)
		}
	}
}

func TestAContainerThatCannotStartSaysWhatToMend(t *testing.T) {
	digest := "@sha256:" + strings.Repeat("0", 64)
	for got, want := range map[string]string{
		waiting("worker:1"+digest, "ErrImagePull", "?"):                                      "ErrImagePull: cannot pull worker:1",
		waiting("ann:pw@host/worker", "ErrImagePull", "not found"):                           "ErrImagePull: cannot pull the image of container main: not found",
		waiting("w", "CreateContainerConfigError", `secret "db" not found`):                  "CreateContainerConfigError: container main: the Secret db is not found",
		waiting("w", "CreateContainerConfigError", "couldn't find key url in ConfigMap a/b"): "CreateContainerConfigError: container main: the ConfigMap b lacks a key that the pod names",
		waiting("w", "RunContainerError", `exec: "run": executable file not found in $PATH`): "RunContainerError: container main: its command is not found",
	} {
		if got != want {
			t.Errorf("got %q, want %q", got, want)
		}
	}
}

func TestAnInvalidPodIsToldByItsFields(t *testing.T) {
	got := Refusal(422, &metav1.Status{Reason: "Invalid", Message: "all of it", Details: &metav1.StatusDetails{Causes: []metav1.StatusCause{
		{Type: "FieldValueRequired", Field: "spec.template.spec.containers[1].image"},
		{Type: "FieldValueInvalid", Field: "hunter2"},
		{Type: "FieldValueInvalid", Field: "spec.containers[0].resources.limits[hunter2]"},
		{Type: "FieldValueInvalid", Field: "metadata.labels", Message: `Invalid value: "hunter2": must be no more than 63 bytes`},
		{Type: "FieldValueInvalid", Field: "spec.hostname"},
	}}})
	const want = "Invalid: spec.template.spec.containers[1].image is required; spec.containers[0].resources.limits is invalid; metadata.labels must be no more than 63 bytes"
	if got.Text != want || got.Detail != "all of it" {
		t.Errorf("got %+v", got)
	}
}
