package webhook

import (
	"bytes"
	"context"
	"crypto/tls"
	"encoding/json"
	"errors"
	"io"
	"log/slog"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strings"
	"testing"

	jsonpatch "gopkg.in/evanphx/json-patch.v4"
	admissionv1 "k8s.io/api/admission/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/client-go/util/cert"

	"github.com/rmproxy/rmproxy/internal/inject"
)

const manager = `{"metadata": {"labels": {"rmproxy/inject": "true"}, "annotations": null}, "spec": {"later": 1, "containers": [{"name": "a",
	"env": [{"name": "KUBERNETES_SERVICE_PORT", "value": "443"}],
	"volumeMounts": [{"name": "api", "mountPath": "/var/run/secrets/kubernetes.io/serviceaccount"}]}]}}`

func write(t *testing.T, path string, text []byte) {
	t.Helper()
	if err := os.WriteFile(path, text, 0o600); err != nil {
		t.Fatal(err)
	}
}

func mustHandler(t *testing.T, options Options) http.Handler {
	t.Helper()
	handler, err := newHandler(options, slog.New(slog.DiscardHandler))
	if err != nil {
		t.Fatal(err)
	}
	return handler
}

func post(handler http.Handler, body string) *httptest.ResponseRecorder {
	w := httptest.NewRecorder()
	handler.ServeHTTP(w, httptest.NewRequest(http.MethodPost, "/inject", strings.NewReader(body)))
	return w
}

// admit returns the object as the API server would have it after the review.
func admit(t *testing.T, handler http.Handler, operation, object string) (text string, pod corev1.Pod, warnings []string) {
	t.Helper()
	w := post(handler, `{"apiVersion": "admission.k8s.io/v1", "kind": "AdmissionReview", "request": {"uid": "u",
		"kind": {"version": "v1", "kind": "Pod"}, "operation": "`+operation+`", "object": `+object+`}}`)
	var review admissionv1.AdmissionReview
	if err := json.Unmarshal(w.Body.Bytes(), &review); err != nil || review.Response.UID != "u" || !review.Response.Allowed {
		t.Fatalf("answer %d %s: %v", w.Code, w.Body, err)
	}
	if review.Response.Patch == nil {
		return object, pod, review.Response.Warnings
	}
	patch, err := jsonpatch.DecodePatch(review.Response.Patch)
	patched, applyErr := patch.Apply([]byte(object))
	if err := errors.Join(err, applyErr, json.Unmarshal(patched, &pod)); err != nil {
		t.Fatalf("patch %s: %v", review.Response.Patch, err)
	}
	return string(patched), pod, review.Response.Warnings
}

func TestPatchesOnce(t *testing.T) {
	for _, ordinary := range []bool{false, true} {
		handler := mustHandler(t, Options{Sidecar: inject.Options{Image: "rmproxy", Ordinary: ordinary}})
		once, pod, _ := admit(t, handler, "CREATE", manager)
		all := append(pod.Spec.InitContainers, pod.Spec.Containers...) //nolint:gocritic // the pod is not used again
		if len(all) != 2 || all[0].Image != "rmproxy" || len(all[1].Env) != 2 || all[1].Env[0].Value != "7470" || !strings.Contains(once, `"later":1`) {
			t.Errorf("got %s", once)
		}
		if twice, _, _ := admit(t, handler, "CREATE", once); twice != once {
			t.Errorf("the second review gave %s", twice)
		}
	}
}

func TestAdmitsTheRestUnchanged(t *testing.T) {
	handler := mustHandler(t, Options{})
	for _, test := range []struct{ operation, object string }{
		{"UPDATE", manager},
		{"CREATE", strings.Replace(manager, `"true"`, `"no"`, 1)},
		{"CREATE", strings.Replace(manager, `"true"`, `"true", "spark-role": "executor"`, 1)},
		{"CREATE", `{"spec": 1}`},
	} {
		if got, _, warnings := admit(t, handler, test.operation, test.object); got != test.object || warnings != nil {
			t.Errorf("%+v became %s, with %q", test, got, warnings)
		}
	}
}

func TestSaysWhyThereIsNoSidecar(t *testing.T) {
	handler := mustHandler(t, Options{})
	_, pod, warnings := admit(t, handler, "CREATE", strings.Replace(manager, `"later": 1`, `"hostNetwork": true`, 1))
	if len(warnings) != 1 || !strings.Contains(pod.Annotations[noteAnnotation], "host's network") || pod.Spec.InitContainers != nil {
		t.Errorf("got %q and %+v", warnings, pod)
	}
	full := strings.Replace(manager, "null", `{"a": "`+strings.Repeat("a", 256<<10-1)+`"}`, 1)
	if got, _, warnings := admit(t, handler, "CREATE", full); got != full || len(warnings) != 1 {
		t.Errorf("a pod with no room for annotations grew by %d bytes, with %q", len(got)-len(full), warnings)
	}
}

func TestLogsNoAnnotationsValue(t *testing.T) {
	var log strings.Builder
	handler, err := newHandler(Options{}, slog.New(slog.NewTextHandler(&log, nil)))
	if err != nil {
		t.Fatal(err)
	}
	_, pod, _ := admit(t, handler, "CREATE", strings.Replace(manager, "null", `{"rmproxy/config": "mode = 'hunter2'"}`, 1))
	if note := pod.Annotations[noteAnnotation]; !strings.Contains(note, "hunter2") || strings.Contains(log.String(), "hunter2") || !strings.Contains(log.String(), "rmproxy/config") {
		t.Errorf("the note is %q, and the log:\n%s", note, &log)
	}
}

func TestRefusesWhatIsNoReview(t *testing.T) {
	handler := mustHandler(t, Options{})
	for body, want := range map[string]int{
		"": 400, "{": 400, `{"apiVersion": "admission.k8s.io/v1", "kind": "AdmissionReview"}`: 400, `{"request": {}}`: 400,
		strings.Repeat("[", 1e6): 400, strings.Repeat(" ", maxReviewSize+1): 413,
	} {
		if got := post(handler, body).Code; got != want {
			t.Errorf("%.60q: got %d, want %d", body, got, want)
		}
	}
}

func TestInjectsTheLatestGoodConfiguration(t *testing.T) {
	file := filepath.Join(t.TempDir(), "config.toml")
	write(t, file, nil)
	handler := mustHandler(t, Options{ConfigFile: file})
	for _, step := range []struct{ text, want string }{{"limiter.burst = 1", "limiter.burst = 1"}, {"rat = 1", "limiter.burst = 1"}, {"", ""}} {
		write(t, file, []byte(step.text))
		if _, pod, _ := admit(t, handler, "CREATE", manager); pod.Annotations["rmproxy/config"] != step.want {
			t.Errorf("after %q the annotations are %q, want %q", step.text, pod.Annotations, step.want)
		}
	}
}

func TestServesTheLatestGoodCertificate(t *testing.T) {
	dir := t.TempDir()
	options := Options{Listen: "127.0.0.1:0", CertFile: filepath.Join(dir, "crt"), KeyFile: filepath.Join(dir, "key")}
	renew := func() *http.Client {
		chain, key, err := cert.GenerateSelfSignedCertKey("127.0.0.1", nil, nil)
		roots, poolErr := cert.NewPoolFromBytes(chain)
		if err := errors.Join(err, poolErr); err != nil {
			t.Fatal(err)
		}
		write(t, options.CertFile, chain)
		write(t, options.KeyFile, key)
		return &http.Client{Transport: &http.Transport{TLSClientConfig: &tls.Config{RootCAs: roots}, DisableKeepAlives: true}}
	}
	client := renew()
	ctx, stop := context.WithCancel(t.Context())
	log, logWriter := io.Pipe()
	ended := make(chan error, 1)
	go func() {
		defer logWriter.Close()
		ended <- Run(ctx, options, slog.New(slog.NewJSONHandler(logWriter, nil)))
	}()
	defer func() {
		stop()
		if err := <-ended; err != nil {
			t.Error(err)
		}
	}()
	var listening struct{ Address string }
	if err := json.NewDecoder(log).Decode(&listening); err != nil {
		t.Fatal(err)
	}
	go io.Copy(io.Discard, log) //nolint:errcheck // it ends with the webhook

	for _, change := range []func(){func() {}, func() { client = renew() }, func() { write(t, options.KeyFile, nil) }} {
		change()
		response, err := client.Get("https://" + listening.Address + "/healthz")
		if err != nil {
			t.Fatal(err)
		}
		if body, _ := io.ReadAll(response.Body); response.Body.Close() != nil || !bytes.Equal(body, []byte("ok\n")) {
			t.Errorf("got %s %q", response.Status, body)
		}
	}
}
