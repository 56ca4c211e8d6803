package kube

import (
	"net/http"
	"sync/atomic"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/rmproxy/rmproxy/breaker"
	"github.com/rmproxy/rmproxy/internal/admission"
)

// lastFailure hears what the metrics and the history are told of a failure.
type lastFailure struct {
	atomic.Pointer[admission.Judgement]
}

func (l *lastFailure) Judged(j admission.Judgement) {
	if j.Verdict == breaker.Failed {
		l.Store(&j)
	}
}
func (*lastFailure) Decided(admission.Ruling)       {}
func (*lastFailure) Changed(string, breaker.Change) {}
func (*lastFailure) Forgotten(string)               {}

// Users' alerts match on these labels and texts.
func TestCauseTextsAndReasonLabels(t *testing.T) {
	becoming := func(status string) func(*fixture) {
		return func(f *fixture) {
			want, err := decode(http.Header{"Content-Type": {"application/yaml"}}, []byte("status: "+status), &corev1.Pod{})
			if err != nil {
				f.t.Fatal(err)
			}
			f.create(worker("w"), http.StatusCreated, "")
			f.cluster.Update("jobs", "w", func(pod *corev1.Pod) { pod.Spec.NodeName, pod.Status = "n1", want.Status })
		}
	}
	container := func(state string) func(*fixture) {
		return becoming("{phase: Pending, containerStatuses: [{name: main, state: " + state + "}]}")
	}
	meeting := func(fault fault, code int) func(*fixture) {
		return func(f *fixture) {
			f.setFault(fault)
			f.create(worker("w"), code, "")
		}
	}
	refused := func(code int, reason metav1.StatusReason, message string) func(*fixture) {
		return meeting(refusing(code, reason, message), code)
	}
	for _, test := range []struct {
		fail         func(*fixture)
		reason, text string
	}{
		{becoming("{phase: Failed}"), "Failed", "Failed (node n1)"},
		{becoming("{phase: Failed, reason: OutOfcpu, message: 'Pod was rejected: full'}"), "OutOfcpu", "OutOfcpu: the node rejected it (node n1)"},
		{becoming("{phase: Failed, reason: Unheard}"), "Failed", "Failed (node n1)"},
		{container("{waiting: {reason: InvalidImageName}}"), "InvalidImageName", "InvalidImageName: the image of container main has no valid name (node n1)"},
		{container("{waiting: {reason: ErrImagePull, message: timeout}}"), "ErrImagePull", "ErrImagePull: cannot pull worker:v1: timeout (node n1)"},
		{container("{waiting: {reason: ContainerCreating}}"), "StartTimeout", "StartTimeout: not running after 1m0s: ContainerCreating (node n1)"},
		{container("{terminated: {exitCode: 1}}"), "Error", "Error: container main exited with code 1 (node n1)"},
		{container("{terminated: {reason: OOMKilled, exitCode: 137, message: \"a\\nb\"}}"), "OOMKilled", "OOMKilled: container main exited with code 137 (node n1)"},
		{refused(403, "Forbidden", quota), "Forbidden", "Forbidden: exceeded quota: compute, requested: pods=1, used: pods=3, limited: pods=3"},
		{refused(422, "Invalid", ""), "Invalid", "Invalid"},
		{refused(400, "", `admission webhook "a.b" denied the request: no`), "400 Bad Request", "400 Bad Request: the webhook a.b denied the request"},
		{refused(500, "InternalError", `Internal error occurred: failed calling webhook "a.b": Post "https://a/?timeout=10s": EOF`),
			"InternalError", "InternalError: failed calling webhook a.b: the connection was closed"},
		{meeting(onCreates(func(w http.ResponseWriter, _ *http.Request) { http.Error(w, "later", http.StatusTooManyRequests) }), 429), "429 Too Many Requests", "429 Too Many Requests"},
		{meeting(onCreates(func(http.ResponseWriter, *http.Request) { panic(http.ErrAbortHandler) }), 502), "the API server did not answer", "the API server did not answer: the connection was closed"},
		{func(f *fixture) {
			f.upstream.Down.Store(true)
			f.create(worker("w"), 502, "")
		}, "the API server cannot be reached", "the API server cannot be reached: connection refused"},
	} {
		inBubble(t, setup{toml: "breaker.start_timeout = '1m'"}, func(f *fixture) {
			var last lastFailure
			f.core.AddObserver(&last)
			test.fail(f)
			pass(2 * time.Minute)
			if got := last.Load(); got == nil || got.Reason != test.reason || got.Cause != test.text {
				f.t.Errorf("got %+v, want %q and %q", got, test.reason, test.text)
			}
		})
	}
}
