package kube

import (
	"log/slog"
	"net/http"
	"strconv"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/rest"

	"github.com/rmproxy/rmproxy/internal/front/kube/bypass"
	"github.com/rmproxy/rmproxy/proxy"
	"github.com/rmproxy/rmproxy/test/memnet"
)

const bypassWarning = "workers are being created without the proxy"

// startSidecar puts a new front, in the pod named "manager", before the fixture's client.
func (f *fixture) startSidecar(kind, secret string) *Front {
	f.t.Helper()
	front, err := New(Options{
		Upstream: &rest.Config{Host: "http://api.invalid", Dial: f.upstream.Dial, BearerToken: "proxy"},
		Core:     f.core, Log: slog.New(slog.NewTextHandler(f, nil)), Secret: secret,
		Sidecar: bypass.Sidecar{Manager: kind, Namespace: "jobs", Pod: "manager", URL: "http://127.0.0.1:7470"},
	})
	if err != nil {
		f.t.Fatal(err)
	}
	f.t.Cleanup(front.Close)
	handler, err := proxy.New(front.ProxyConfig())
	if err != nil {
		f.t.Fatal(err)
	}
	f.client = &http.Client{Transport: memnet.Serve(f.t, handler).Transport()}
	synctest.Wait()
	return front
}

// storeManager returns the pod's UID.
func (f *fixture) storeManager(name, ip string, labels map[string]string) (uid types.UID) {
	pod := worker(name)
	pod.Labels = labels
	f.store(pod)
	f.cluster.Update("jobs", name, func(pod *corev1.Pod) { pod.Status.PodIP, uid = ip, pod.UID })
	return uid
}

func owned(name string, owner types.UID, labels map[string]string) *corev1.Pod {
	pod := worker(name)
	pod.Labels, pod.OwnerReferences = labels, []metav1.OwnerReference{{Kind: "Pod", Name: "manager", UID: owner}}
	return pod
}

func flinkLabels(app, component string) map[string]string {
	return map[string]string{"type": "flink-native-kubernetes", "app": app, "component": component}
}

func taskManager(name, app, creator string) *corev1.Pod {
	pod := worker(name)
	pod.Labels = flinkLabels(app, "taskmanager")
	if creator != "" {
		pod.Spec.Containers[0].Args = []string{"bash", "-c", "kubernetes-taskmanager.sh -Djobmanager.rpc.address='" + creator + "' -Dweb.tmpdir='/tmp'"}
	}
	return pod
}

func (f *fixture) wantBypass(front *Front, setting string) {
	f.t.Helper()
	synctest.Wait()
	if got := front.Bypass(); (got == "") != (setting == "") || !strings.Contains(got, setting) {
		f.t.Fatalf("the bypass notice is %q, want %q", got, setting)
	}
}

func TestBypassByOwner(t *testing.T) {
	executor := map[string]string{"spark-role": "executor", "spark-app-selector": "a"}
	for _, test := range []struct {
		kind             string
		manager, workers map[string]string
		setting          string
	}{
		{"spark", map[string]string{"spark-role": "driver", "spark-app-selector": "a"}, executor, "spark.kubernetes.driver.master=http://127.0.0.1:7470"},
		{"spark", nil, executor, "spark.master=k8s://http://127.0.0.1:7470"},
		{"client", nil, nil, "KUBERNETES_SERVICE_HOST"},
	} {
		inBubble(t, setup{}, func(f *fixture) {
			uid := f.storeManager("manager", "", test.manager)
			f.store(owned("before-the-restart", uid, test.workers))
			front := f.startSidecar(test.kind, "")

			f.run("before-the-restart")
			f.store(owned("of-a-namesake", "another", test.workers))
			f.create(owned("passed", uid, test.workers), http.StatusCreated, "")
			generated := owned("", uid, test.workers)
			generated.GenerateName = "worker-"
			f.create(generated, http.StatusCreated, "")
			f.wantBypass(front, "")

			f.store(owned("stray", uid, test.workers))
			f.cluster.Delete("jobs", "stray")
			f.wantBypass(front, test.setting)
		})
	}
}

func TestBypassOfFlink(t *testing.T) {
	for name, test := range map[string]struct {
		own, peer, creator string // addresses; "" for none
		peerPhase          corev1.PodPhase
		want               bool
	}{
		"alone":                        {own: "10.0.0.1", want: true},
		"alone, under a service name":  {own: "10.0.0.1", creator: "etl.jobs", want: true},
		"leader":                       {own: "10.0.0.1", peer: "10.0.0.2", creator: "10.0.0.1", want: true},
		"leader on IPv6":               {own: "fd00::1", peer: "fd00::2", creator: "fd00:0:0:0:0:0:0:1", want: true},
		"beside an evicted pod":        {own: "10.0.0.1", peer: "10.0.0.2", peerPhase: corev1.PodFailed, want: true},
		"standby":                      {own: "10.0.0.1", peer: "10.0.0.2", creator: "10.0.0.2"},
		"standby of a deleted leader":  {own: "10.0.0.1", creator: "10.0.0.2"},
		"standby on the leader's host": {own: "10.0.0.1", peer: "10.0.0.1", creator: "10.0.0.1"},
		"during a rolling update":      {own: "10.0.0.1", peer: "10.0.0.2"},
	} {
		t.Run(name, func(t *testing.T) {
			inBubble(t, setup{}, func(f *fixture) {
				// The kubelet reports the address after the sidecar has started.
				f.storeManager("manager", "", flinkLabels("etl", "jobmanager"))
				front := f.startSidecar("flink", "")
				f.cluster.Update("jobs", "manager", func(pod *corev1.Pod) { pod.Status.PodIP = test.own })
				if test.peer != "" {
					f.storeManager("peer", test.peer, flinkLabels("etl", "jobmanager"))
					f.cluster.Update("jobs", "peer", func(pod *corev1.Pod) { pod.Status.Phase = test.peerPhase })
				}
				f.store(taskManager("of-another-job", "other", test.own))
				f.wantBypass(front, "")

				f.store(taskManager("worker", "etl", test.creator))
				synctest.Wait()
				if got := front.Bypass(); strings.Contains(got, "KUBERNETES_MASTER=http://127.0.0.1:7470") != test.want {
					t.Errorf("the bypass notice is %q, want one: %v", got, test.want)
				}
			})
		})
	}
}

func TestBypassWatchAsksLittle(t *testing.T) {
	for _, creator := range []string{"10.0.0.1", "10.0.0.2"} {
		inBubble(t, setup{}, func(f *fixture) {
			f.storeManager("manager", "10.0.0.1", flinkLabels("etl", "jobmanager"))
			f.startSidecar("flink", "")
			for i := range 359 {
				f.store(taskManager("worker-"+strconv.Itoa(i), "etl", creator))
				pass(10 * time.Second)
			}
			if got := f.requests("GET"); got > 14 || f.logged(bypassWarning) > 1 {
				t.Errorf("an hour's storm took %d requests and %d warnings, want at most 14 and 1", got, f.logged(bypassWarning))
			}
		})
	}
}

func TestBypassEndsWhenWorkersPassAgain(t *testing.T) {
	inBubble(t, setup{}, func(f *fixture) {
		uid := f.storeManager("manager", "", nil)
		front := f.startSidecar("client", "")
		f.store(owned("stray", uid, nil))
		f.create(owned("soon-after", uid, nil), http.StatusCreated, "")
		pass(24 * time.Hour)
		f.wantBypass(front, "KUBERNETES_SERVICE_HOST")
		f.create(owned("later", uid, nil), http.StatusCreated, "")
		f.wantBypass(front, "")
	})
}

func TestACreateThatCannotBeReadIsNoBypass(t *testing.T) {
	inBubble(t, setup{}, func(f *fixture) {
		uid := f.storeManager("manager", "", nil)
		front := f.startSidecar("client", "")
		header := http.Header{"Content-Type": {"application/x-known-only-to-the-server"}}
		if got := f.post(f.t.Context(), podsPath, header, asJSON(owned("worker", uid, nil))); got.code != http.StatusCreated {
			t.Fatalf("got %+v", got)
		}
		f.wantBypass(front, "")
	})
}

func TestBypassWatchSaysOnceThatItIsBlindAndRecovers(t *testing.T) {
	forbidden := func(w http.ResponseWriter, _ *http.Request) bool {
		answerStatus(w, http.StatusForbidden, metav1.StatusReasonForbidden, "no rights")
		return true
	}
	for cause, fault := range map[string]fault{
		"cause=Forbidden": forbidden,
		"there is no pod": func(w http.ResponseWriter, _ *http.Request) bool {
			w.Header().Set("Content-Type", "application/json")
			_, _ = w.Write([]byte(`{"kind": "PodList", "apiVersion": "v1"}`))
			return true
		},
	} {
		inBubble(t, setup{}, func(f *fixture) {
			uid := f.storeManager("manager", "", nil)
			f.setFault(fault)
			front := f.startSidecar("client", "")
			pass(time.Hour)
			if f.logged("cannot look") != 1 || f.logged(cause) != 1 || f.requests("GET") > 70 {
				t.Errorf("%d requests and this log, want about one a minute and one warning:\n%s", f.requests("GET"), &f.log)
			}
			f.setFault(nil)
			pass(2 * time.Minute)
			f.store(owned("stray", uid, nil))
			f.wantBypass(front, "KUBERNETES_SERVICE_HOST")
		})
	}
}

func TestBypassWatchResumesAWatchThatWasCut(t *testing.T) {
	inBubble(t, setup{}, func(f *fixture) {
		uid := f.storeManager("manager", "", nil)
		f.setFault(func(w http.ResponseWriter, r *http.Request) bool {
			w.Header().Set("Content-Type", "application/json")
			return r.URL.Query().Has("watch")
		})
		front := f.startSidecar("client", "")
		f.store(owned("stray", uid, nil))
		f.setFault(nil)
		pass(2 * time.Second)
		f.wantBypass(front, "KUBERNETES_SERVICE_HOST")
	})
}
