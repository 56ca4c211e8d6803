package kube

import (
	"encoding/json"
	"fmt"
	"math"
	"mime"
	"net/http"
	"sync"

	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/serializer"
	utilruntime "k8s.io/apimachinery/pkg/util/runtime"

	"github.com/rmproxy/rmproxy/internal/admission"
	"github.com/rmproxy/rmproxy/internal/front"
	"github.com/rmproxy/rmproxy/proxy"
)

// codecs know only core/v1 and Jobs: the generated client would double the binary.
var codecs = func() serializer.CodecFactory {
	scheme := runtime.NewScheme()
	utilruntime.Must(corev1.AddToScheme(scheme))
	utilruntime.Must(batchv1.AddToScheme(scheme))
	return serializer.NewCodecFactory(scheme)
}()

func mediaTypeOf(header http.Header) (string, error) {
	if isJSON(header) {
		return runtime.ContentTypeJSON, nil
	}
	mediaType, _, err := mime.ParseMediaType(header.Get("Content-Type"))
	return mediaType, err
}

// decode reads JSON, YAML or protobuf with the API server's own decoders, so that the
// two cannot disagree about what a body says. into gives the kind if the body does not.
func decode[T runtime.Object](header http.Header, body []byte, into T) (T, error) {
	var none T
	mediaType, err := mediaTypeOf(header)
	if err != nil {
		return none, err
	}
	format, ok := runtime.SerializerInfoForMediaType(codecs.SupportedMediaTypes(), mediaType)
	if !ok {
		return none, fmt.Errorf("unknown media type %q", mediaType)
	}
	object, kind, err := format.Serializer.Decode(body, nil, into)
	if err != nil {
		return none, err
	}
	typed, ok := object.(T)
	if !ok {
		return none, fmt.Errorf("unexpected kind %v", kind)
	}
	return typed, nil
}

// decodingLarge has the bodies that take megabytes to unpack and decode do so in turn.
var decodingLarge sync.Mutex

// decodeAnswer is decode for an answer, which is compressed if its caller allowed that.
func decodeAnswer[T runtime.Object](answer *proxy.Answer, into T) (T, error) {
	if len(answer.Body) > front.UsualBodyBytes || answer.Header.Get("Content-Encoding") != "" {
		decodingLarge.Lock()
		defer decodingLarge.Unlock()
	}
	return decode(answer.Header, front.PlainBody(answer, maxReplyBytes), into)
}

var reasons = map[int]metav1.StatusReason{
	http.StatusBadRequest:            metav1.StatusReasonBadRequest,
	http.StatusRequestTimeout:        metav1.StatusReasonTimeout,
	http.StatusRequestEntityTooLarge: metav1.StatusReasonRequestEntityTooLarge,
	http.StatusTooManyRequests:       metav1.StatusReasonTooManyRequests,
	http.StatusInternalServerError:   metav1.StatusReasonInternalError,
	http.StatusBadGateway:            metav1.StatusReasonServiceUnavailable,
	http.StatusServiceUnavailable:    metav1.StatusReasonServiceUnavailable,
	http.StatusGatewayTimeout:        metav1.StatusReasonTimeout,
}

// statusAnswer is a Status in JSON, which every client reads, whatever it asked for.
func statusAnswer(code int, message string, details *metav1.StatusDetails) *proxy.Answer {
	body, err := json.Marshal(metav1.Status{
		TypeMeta: metav1.TypeMeta{Kind: "Status", APIVersion: "v1"},
		Status:   metav1.StatusFailure, Message: message, Reason: reasons[code], Details: details,
		Code: int32(code),
	})
	utilruntime.Must(err)
	return &proxy.Answer{
		Status: code,
		Header: http.Header{"Content-Type": {runtime.ContentTypeJSON}, "X-Content-Type-Options": {"nosniff"}},
		Body:   append(body, '\n'),
	}
}

// refusalAnswer is always a 429: Flink meets a 403 with a storm of creates.
func refusalAnswer(refusal *admission.Refusal) *proxy.Answer {
	return statusAnswer(http.StatusTooManyRequests, "rmproxy: "+refusal.Error(),
		&metav1.StatusDetails{Kind: "pods", RetryAfterSeconds: int32(min(refusal.RetrySeconds(), math.MaxInt32))})
}
