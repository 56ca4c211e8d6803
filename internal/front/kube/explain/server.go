// Package explain turns what an API server or a kubelet says into a cause, whose text quotes neither.
package explain

import (
	"errors"
	"fmt"
	"net/http"
	"slices"
	"strings"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/rmproxy/rmproxy/internal/admission/blame"
	"github.com/rmproxy/rmproxy/internal/front"
)

const (
	name    = `([a-z0-9][a-z0-9.-]*)`
	amount  = `[0-9.]+[a-zA-Z]{0,2}`
	amounts = `((?:[\w./-]+=` + amount + `,?)+)`
	// forbidden begins the refusals of the server's own admission plugins. A webhook's cannot begin so.
	forbidden = `^[a-z.]+ (?:"[^"]*" )?is forbidden: `
	// unreachableWebhook is followed by the error of the call.
	unreachableWebhook = "Internal error occurred: failed calling webhook "
)

// statusReasons are the server's own. A webhook may put any text in their place.
var statusReasons = []metav1.StatusReason{
	metav1.StatusReasonUnauthorized, metav1.StatusReasonForbidden, metav1.StatusReasonNotFound, metav1.StatusReasonAlreadyExists,
	metav1.StatusReasonConflict, metav1.StatusReasonGone, metav1.StatusReasonInvalid, metav1.StatusReasonServerTimeout,
	metav1.StatusReasonStoreReadError, metav1.StatusReasonTimeout, metav1.StatusReasonTooManyRequests, metav1.StatusReasonBadRequest,
	metav1.StatusReasonMethodNotAllowed, metav1.StatusReasonNotAcceptable, metav1.StatusReasonRequestEntityTooLarge,
	metav1.StatusReasonUnsupportedMediaType, metav1.StatusReasonInternalError, metav1.StatusReasonExpired, metav1.StatusReasonServiceUnavailable,
}

var refusals = front.Phrasebook{
	front.Say(`^admission webhook "`+name+`" denied the request`, "the webhook $1 denied the request"),
	front.Say(`^admission webhook "`+name+`" does not support dry run`, "the webhook $1 does not support dry runs"),
	front.Say(`^`+unreachableWebhook+`"`+name+`"`, "failed calling webhook $1"),
	front.Say(forbidden+`ValidatingAdmissionPolicy '`+name+`'`, "the ValidatingAdmissionPolicy $1 denied the request"),
	// parking.GiveWay reads these words.
	front.Say(forbidden+`exceeded quota: `+name+`, requested: `+amounts+`, used: `+amounts+`, limited: `+amounts+`$`,
		"exceeded quota: $1, requested: $2, used: $3, limited: $4"),
	front.Say(forbidden+`exceeded quota: `+name, "exceeded quota: $1"),
	front.Say(forbidden+`failed quota: `+name+`: must specify ((?:limits\.|requests\.)?(?:cpu|memory))`, "the quota $1 needs each container to specify $2"),
	front.Say(forbidden+`(?:failed quota|status unknown for quota): `+name, "the quota $1 cannot count it"),
	front.Say(forbidden+`violates PodSecurity "(baseline|restricted):`, "it violates the namespace's PodSecurity level, $1"),
	front.Say(forbidden+`\[?(maximum|minimum) (cpu|memory|ephemeral-storage) usage per (Container|Pod) is (`+amount+`)`, "a LimitRange sets the $1 $2 of a $3 at $4"),
	front.Say(forbidden+`\[?(cpu|memory) max limit to request ratio`, "a LimitRange bounds the ratio of the $1 limit to the request"),
	front.Say(forbidden+`error looking up service account [a-z0-9-]+/`+name+`: `, "the ServiceAccount $1 is not found"),
	front.Say(forbidden+`no PriorityClass with name `+name+` was found`, "the PriorityClass $1 is not found"),
	front.Say(forbidden+`pod rejected: RuntimeClass "`+name+`" not found`, "the RuntimeClass $1 is not found"),
	front.Say(forbidden+`unable to create new content in namespace`, "the namespace is being deleted"),
	front.Say(forbidden+`unable to validate against any security context constraint`, "no SecurityContextConstraint allows it"),
	front.Say(forbidden+`pod node label selector`, "its node selector conflicts with the namespace's"),
	front.Say(`cannot (get|list|watch|create|patch|delete) resource "(pods|pods/log|jobs|events|selfsubjectaccessreviews)"`, "the account cannot $1 $2"),
	front.Say(`^namespaces "[^"]*" not found`, "the namespace is not found"),
	front.Say(`database space exceeded`, "etcd is full"),
	front.Say(`(?i)request (entity|is) too large`, "it is too large"),
	front.Say(`etcdserver: `, "etcd does not serve"),
	front.Say(`strict decoding error`, "it has an unknown or repeated field"),
	front.Say(`cannot be handled as a`, "the server cannot read it"),
	front.Say(`too old resource version`, "the version is too old"),
}

// Refusal explains an answer with this code. The status is empty if the answer was none.
func Refusal(code int, status *metav1.Status) blame.Cause {
	reason, said := string(status.Reason), status.Message
	if !slices.Contains(statusReasons, status.Reason) {
		if !strings.Contains(said, reason) {
			said = front.Join(reason, said)
		}
		reason = strings.TrimSpace(fmt.Sprintf("%d %s", code, http.StatusText(code)))
	}
	gist := refusals.Gist(status.Message)
	switch {
	case strings.HasPrefix(status.Message, unreachableWebhook):
		_, trouble, _ := strings.Cut(status.Message, `": `)
		gist = front.Join(gist, webhookTroubles.Gist(strings.ReplaceAll(trouble, "?timeout=", "")))
	case gist == "" && status.Details != nil:
		gist = invalidFields(status.Details.Causes)
	}
	return front.Cause(reason, gist, said)
}

var webhookTroubles = slices.Concat(front.Phrasebook{
	front.Say(`no endpoints available`, "its Service has no endpoints"),
	front.Say(`service "[^"]*" not found`, "its Service is not found"),
}, front.Network)

// Error words the failure of one of the proxy's own calls, for the log.
func Error(err error) string {
	if refused, ok := errors.AsType[*apierrors.StatusError](err); ok {
		return Refusal(int(refused.ErrStatus.Code), &refused.ErrStatus).Text
	}
	return front.Describe(err)
}
