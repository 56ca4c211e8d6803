package cluster

import (
	"context"
	"encoding/json"
	"net/http"
	"net/http/httptest"
	"testing"

	admissionv1 "k8s.io/api/admission/v1"
	registrationv1 "k8s.io/api/admissionregistration/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	registrationclient "k8s.io/client-go/kubernetes/typed/admissionregistration/v1"

	"github.com/rmproxy/rmproxy/test/loopback"
)

// Verdict is what a webhook does with one create.
type Verdict int

const (
	// Allow admits the pod.
	Allow Verdict = iota
	// Deny refuses it, with the words of Denial.
	Deny
	// Fail answers 500, for which the API server says "failed calling webhook".
	Fail
	// Quote refuses it, and gives the whole pod as its reason and its message.
	Quote
)

// WebhookName is in each of the API server's refusals for the webhook.
const WebhookName = "pods.rmproxy.test"

// Denial is the reason that a webhook gives for Deny.
const Denial = "pods are frozen for an audit"

// AddWebhook has the namespace's pod creates judged until the test ends. The API server
// takes a moment to learn of it.
func (ns *Namespace) AddWebhook(tb testing.TB, judge func() Verdict) {
	tb.Helper()
	server := httptest.NewUnstartedServer(http.HandlerFunc(func(w http.ResponseWriter, request *http.Request) {
		if err := answerReview(w, request, judge()); err != nil && request.Context().Err() == nil {
			tb.Errorf("webhook: %v", err)
		}
	}))
	server.TLS = loopback.Cert(tb).ServerTLS()
	server.StartTLS()
	tb.Cleanup(server.Close)

	webhooks := registrationclient.NewForConfigOrDie(ns.Admin).ValidatingWebhookConfigurations()
	if _, err := webhooks.Create(tb.Context(), &registrationv1.ValidatingWebhookConfiguration{
		ObjectMeta: metav1.ObjectMeta{Name: ns.Name},
		Webhooks: []registrationv1.ValidatingWebhook{{
			Name:                    WebhookName,
			ClientConfig:            registrationv1.WebhookClientConfig{URL: &server.URL, CABundle: loopback.Cert(tb).PEM},
			NamespaceSelector:       &metav1.LabelSelector{MatchLabels: map[string]string{corev1.LabelMetadataName: ns.Name}},
			SideEffects:             new(registrationv1.SideEffectClassNone),
			AdmissionReviewVersions: []string{"v1"},
			Rules: []registrationv1.RuleWithOperations{{
				Operations: []registrationv1.OperationType{registrationv1.Create},
				Rule:       registrationv1.Rule{APIGroups: []string{""}, APIVersions: []string{"v1"}, Resources: []string{"pods"}},
			}},
		}},
	}, metav1.CreateOptions{}); err != nil {
		tb.Fatal(err)
	}
	tb.Cleanup(func() {
		if err := webhooks.Delete(context.WithoutCancel(tb.Context()), ns.Name, metav1.DeleteOptions{}); err != nil {
			tb.Error(err)
		}
	})
}

func answerReview(w http.ResponseWriter, request *http.Request, verdict Verdict) error {
	if verdict == Fail {
		http.Error(w, "the webhook is restarting", http.StatusInternalServerError)
		return nil
	}
	var review admissionv1.AdmissionReview
	if err := json.NewDecoder(request.Body).Decode(&review); err != nil {
		return err
	}
	response := &admissionv1.AdmissionResponse{UID: review.Request.UID, Allowed: verdict == Allow}
	if verdict == Deny {
		response.Result = &metav1.Status{Message: Denial}
	}
	if pod := string(review.Request.Object.Raw); verdict == Quote {
		response.Result = &metav1.Status{Reason: metav1.StatusReason(pod), Message: pod}
	}
	w.Header().Set("Content-Type", "application/json")
	return json.NewEncoder(w).Encode(admissionv1.AdmissionReview{TypeMeta: review.TypeMeta, Response: response})
}
