package kube

import (
	"bytes"
	"compress/gzip"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"os"
	"reflect"
	"strings"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"

	"github.com/rmproxy/rmproxy/breaker"
	"github.com/rmproxy/rmproxy/internal/admission"
	"github.com/rmproxy/rmproxy/internal/config"
	"github.com/rmproxy/rmproxy/internal/front/kube/manager"
	"github.com/rmproxy/rmproxy/internal/front/kube/parking"
)

const quota = `pods "w" is forbidden: exceeded quota: compute, requested: pods=1, used: pods=3, limited: pods=3`

func TestWhatIsACreate(t *testing.T) {
	front := &Front{lot: parking.New(t.Context(), parking.Options{}), jobLot: parking.New(t.Context(), parking.Options{})}
	for request, want := range map[string]bool{
		"POST /api/v1/namespaces/jobs/pods":                true,
		"POST /api/v1/namespaces/jobs/pods//":              true,
		"POST /api/v1/namespaces/jobs/%70ods":              true,
		"POST /api/v1/namespaces/jobs%2Fpods":              true,
		"POST /api/v1/namespaces/jobs/pods?dryRun=All;x=1": true,
		"POST /api/v1/namespaces/jobs/pods?dryRun=All":     false,
		"POST /api/v1/namespaces/jobs/pods/w/eviction":     false,
		"POST /api/v1/namespaces/jobs//pods":               false,
		"POST /api/v1/namespaces/pods":                     false,
		"POST /api/v1/namespaces/jobs/configmaps":          false,
		"PATCH /api/v1/namespaces/jobs/pods/w":             false,
		"POST /apis/batch/v1/namespaces/jobs/jobs/":        true,
		"POST /apis/batch/v1/namespaces/jobs/cronjobs":     false,
		"POST /apis/batch/v1/namespaces/jobs/pods":         false,
		"GET /api/v1/namespaces/jobs/pods":                 false,
	} {
		method, target, _ := strings.Cut(request, " ")
		if got := front.IsCreate(httptest.NewRequest(method, target, nil)); got != want {
			t.Errorf("%s: got %v", request, got)
		}
	}
}

func TestWorkloadOfAPod(t *testing.T) {
	sample := func(name string) string {
		body, err := os.ReadFile("testdata/" + name + ".json")
		if err != nil {
			t.Fatal(err)
		}
		return string(body)
	}
	const spark = "spark-49d704935c0c40d4a58bb88ef65378b5"
	for _, test := range []struct {
		body, name, selector string
		profile              admission.Profile
	}{
		{sample("flink-create-pod"), "jobs/flink-demo", "app=flink-demo", admission.Flink},
		{sample("spark-create-pod"), "jobs/" + spark, "spark-app-selector=" + spark, admission.Spark},
		{`{"metadata":{"labels":{"app":"a","dag_id":"d"}}}`, "jobs/d", "dag_id=d", admission.TaskRunner},
		{`{"metadata":{"ownerReferences":[{"name":"a"},{"name":"b","controller":true}]}}`, "jobs/b", "", admission.Generic},
		{`{"metadata":{"Labels":{"app":"a"}}}`, "jobs/-", "", admission.Generic},
		{`{"metadata":{"labels":{"app":"a,b!=c"},"ownerReferences":[{"name":"x/y","controller":true}]}}`, "jobs/-", "", admission.Generic},
	} {
		pod, err := decode(nil, []byte(test.body), &corev1.Pod{})
		if err != nil {
			t.Fatal(err)
		}
		name, scope := workloadOf("jobs", pod, config.Default().Kubernetes.WorkloadLabels)
		if name != test.name || scope.Selector != test.selector || manager.Of(pod).Profile != test.profile {
			t.Errorf("%.80s: got %s, %+v, %s", test.body, name, scope, manager.Of(pod).Profile)
		}
	}
}

func TestEveryFormatIsForwardedUneditedAndFollowed(t *testing.T) {
	for _, format := range codecs.SupportedMediaTypes() {
		t.Run(format.MediaTypeSubType, func(t *testing.T) {
			inBubble(t, setup{}, func(f *fixture) {
				sent, _ := runtime.Encode(format.Serializer, worker("w"))
				f.setFault(onCreates(func(w http.ResponseWriter, r *http.Request) {
					if got, _ := io.ReadAll(r.Body); !bytes.Equal(got, sent) {
						f.t.Errorf("the upstream got %q", got)
					}
					f.store(worker("w"))
					w.Header().Set("Content-Type", format.MediaType)
					w.Header().Set("Content-Encoding", "gzip")
					w.WriteHeader(http.StatusCreated)
					zipped := gzip.NewWriter(w)
					defer zipped.Close()
					_ = format.Serializer.Encode(&f.cluster.Pods()[0], zipped)
				}))
				f.post(f.t.Context(), podsPath, http.Header{"Content-Type": {format.MediaType + "; charset=utf-8"}}, sent)
				f.crash("w")
				if got := f.want(breaker.Closed, 0, 0, 1); got.Name != "jobs/etl" {
					f.t.Errorf("the workload is %s", got.Name)
				}
			})
		})
	}
}

func TestRefusalsReachTheCallerAndTheRetryGoesThrough(t *testing.T) {
	for _, test := range []struct {
		code    int
		reason  metav1.StatusReason
		message string
		failed  int
	}{
		{409, "Conflict", `Operation cannot be fulfilled on resourcequotas "compute": the object has been modified`, 0},
		{401, "Unauthorized", "Unauthorized", 0},
		{403, "Forbidden", `pods is forbidden: User "u" cannot create resource "pods" in API group "" in the namespace "jobs"`, 0},
		{403, "Forbidden", quota, 1},
		{400, "BadRequest", `admission webhook "policy" denied the request`, 1},
		{422, "Invalid", `Pod "w" is invalid`, 1},
		{429, "TooManyRequests", "slow down", 1},
		{500, "InternalError", `failed calling webhook "policy"`, 1},
	} {
		t.Run(fmt.Sprint(test.code, test.reason), func(t *testing.T) {
			inBubble(t, setup{}, func(f *fixture) {
				f.setFault(refusing(test.code, test.reason, test.message))
				if got := f.create(worker("w"), test.code, ""); got.Reason != test.reason || got.Message != test.message {
					f.t.Errorf("got %+v", got)
				}
				f.setFault(nil)
				f.wantOnlyPod(f.create(worker("w"), http.StatusCreated, "").Metadata.UID)
				f.want(breaker.Closed, 1, 0, test.failed)
			})
		})
	}
}

func TestUnreachableServerIsAFailureAndAWholeStatus(t *testing.T) {
	inBubble(t, setup{}, func(f *fixture) {
		f.upstream.Down.Store(true)
		if got := f.create(worker("w"), http.StatusBadGateway, ""); got.Kind != "Status" || !strings.Contains(got.Message, "connection refused") {
			f.t.Errorf("got %+v", got)
		}
		f.want(breaker.Closed, 0, 0, 1)
	})
}

func TestProxyLendsNoRights(t *testing.T) {
	inBubble(t, setup{}, func(f *fixture) {
		f.post(f.t.Context(), podsPath, nil, asJSON(worker("w")))
		f.post(f.t.Context(), "/api/v1/namespaces/jobs/secrets", nil, nil)
		pass(0)
		own := f.requests("labelSelector=app%3Detl")
		if own != 2 || f.requests("Bearer proxy") != own || f.requests("POST") != 2 {
			f.t.Errorf("the upstream saw %q", f.seen)
		}
	})
}

func TestExposedListenerAdmitsOnlyAcceptedCallers(t *testing.T) {
	for name, reviews := range map[string]bool{"by access review": true, "by a first create": false} {
		t.Run(name, func(t *testing.T) {
			inBubble(t, setup{exposed: true, toml: "breaker = {failures = 1, hold = false}"}, func(f *fixture) {
				f.setFault(func(w http.ResponseWriter, r *http.Request) bool {
					caller, isReview := r.Header.Get("Authorization"), strings.HasSuffix(r.URL.Path, "reviews")
					switch {
					case isReview && !reviews:
						w.WriteHeader(http.StatusServiceUnavailable)
					case caller == "Bearer stranger":
						w.WriteHeader(http.StatusUnauthorized)
					case isReview:
						fmt.Fprintf(w, `{"status":{"allowed":%v}}`, caller == "Bearer manager")
					case caller == "Bearer reader":
						w.WriteHeader(http.StatusForbidden)
					default:
						return false
					}
					return true
				})
				f.create(worker("first"), http.StatusCreated, "")
				f.create(worker("w"), http.StatusCreated, "")
				f.crash("w")
				before := f.core.Statuses()[0]
				for caller, code := range map[string]int{"stranger": http.StatusUnauthorized, "reader": http.StatusForbidden} {
					if got := f.post(f.t.Context(), podsPath, as(caller), asJSON(worker("x"))); got.code != code {
						f.t.Errorf("%s got %+v", caller, got)
					}
				}
				if after := f.core.Statuses()[0]; !reflect.DeepEqual(after, before) || f.requests("reviews Bearer manager") != 1 {
					f.t.Errorf("before: %+v\nafter: %+v\n%q", before, after, f.seen)
				}
				f.create(worker("x"), http.StatusTooManyRequests, "cooling-down")
			})
		})
	}
}

func TestExposedListenerStillGuardsAnOverloadedServer(t *testing.T) {
	inBubble(t, setup{exposed: true, toml: "breaker.hold = false"}, func(f *fixture) {
		f.create(worker("first"), http.StatusCreated, "")
		f.setFault(onMethod(http.MethodPost, http.StatusTooManyRequests, metav1.StatusReasonTooManyRequests))
		for i := range 1800 {
			for _, caller := range []string{"manager", "newcomer"} {
				f.post(f.t.Context(), podsPath, as(caller), asJSON(worker(fmt.Sprint("w", i))))
			}
			pass(100 * time.Millisecond)
		}
		if known, unknown := f.requests(" Bearer manager"), f.requests("pods Bearer newcomer"); known > 10+180 || unknown > 10+180 {
			f.t.Errorf("in 3 minutes the server got %d requests of a known caller and %d creates of a new one", known, unknown)
		}
	})
}

func TestHeldWorkloadCannotUseUpTheMemoryOfOthers(t *testing.T) {
	inBubble(t, setup{toml: "breaker = {failures = 1, park = false}"}, func(f *fixture) {
		f.create(worker("w"), http.StatusCreated, "")
		f.crash("w")
		large := func(name, app string) *corev1.Pod {
			pod := worker(name)
			pod.Labels["app"], pod.Annotations = app, map[string]string{"a": strings.Repeat("x", 2_500_000)}
			return pod
		}
		for i := range 3 {
			go f.post(f.t.Context(), podsPath, as("manager"), asJSON(large(fmt.Sprint("w", i), "etl")))
		}
		pass(time.Second)
		f.create(large("w3", "etl"), http.StatusTooManyRequests, "queue-full")
		if got := f.core.Statuses()[0]; got.Refused != 1 {
			t.Errorf("the refusal is not counted: %+v", got)
		}
		f.create(large("w4", "other"), http.StatusCreated, "")
		pass(time.Minute)
	})
}
