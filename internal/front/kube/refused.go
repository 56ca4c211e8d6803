package kube

import (
	"net/http"
	"regexp"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/rmproxy/rmproxy/internal/admission"
	"github.com/rmproxy/rmproxy/internal/front"
	"github.com/rmproxy/rmproxy/internal/front/kube/explain"
	"github.com/rmproxy/rmproxy/proxy"
)

// lackOfRights is how the API server words the refusal of any authorizer. Its code and
// reason are the same as those of a quota's refusal.
var lackOfRights = regexp.MustCompile(`User ".*" cannot (create|patch|impersonate) `)

// judgeRefusal says what an answer other than success means for the start.
func judgeRefusal(answer *proxy.Answer) (event admission.Event) {
	status, err := decodeAnswer(answer, &metav1.Status{})
	if err != nil {
		status = &metav1.Status{} // the server's own 429, and a gateway's errors, are plain text
	}
	switch code := answer.Status; {
	case code < http.StatusBadRequest, code == http.StatusUnauthorized, code == http.StatusConflict,
		code == http.StatusForbidden && (status.Message == "" || lackOfRights.MatchString(status.Message)):
		return admission.Event{Phase: admission.Gone}
	case code >= http.StatusInternalServerError:
		event.Phase = admission.Unanswered
	default:
		event.Phase = admission.Failed
	}
	event.Cause = explain.Refusal(answer.Status, status)
	event.Cause.Suspects, event.Cause.AtCreate = front.SuspectsOf(answer.Status), true
	event.Cause.Quota = quotaOf(status.Message)
	return event
}
