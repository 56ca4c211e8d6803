package kube

import (
	"fmt"
	"net/http"
	"strings"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/rmproxy/rmproxy/breaker"
	"github.com/rmproxy/rmproxy/internal/admission"
)

func (f *fixture) evidence() admission.Evidence { return f.core.Evidence(f.core.Statuses()[0]) }

func (f *fixture) startIn(name string, state corev1.ContainerState) {
	f.create(worker(name), http.StatusCreated, "")
	f.cluster.Update("jobs", name, func(pod *corev1.Pod) {
		pod.Spec.NodeName, pod.Status.ContainerStatuses = "n1", []corev1.ContainerStatus{{Name: "main", State: state}}
	})
	pass(0)
}

var (
	crashed  = corev1.ContainerState{Terminated: &corev1.ContainerStateTerminated{ExitCode: 1}}
	creating = corev1.ContainerState{Waiting: &corev1.ContainerStateWaiting{Reason: "ContainerCreating"}}
)

func denying(verb, resource string) fault {
	return func(w http.ResponseWriter, r *http.Request) bool {
		denied := r.Method == http.MethodGet && strings.HasSuffix(r.URL.Path, "/"+strings.TrimPrefix(resource, "pods/"))
		if denied {
			answerStatus(w, http.StatusForbidden, metav1.StatusReasonForbidden, fmt.Sprintf("User cannot %s resource %q", verb, resource))
		}
		return denied
	}
}

func TestOneLogStandsForAStormAndOnlyForItsKindOfFailure(t *testing.T) {
	inBubble(t, setup{toml: "breaker.failures = 100"}, func(f *fixture) {
		f.serveSideRoutes().setLog(func() string { return strings.Repeat("noise\n", 5000) + "Caused by: no checkpoint\n" })
		for i := range 20 {
			f.startIn(fmt.Sprint("w", i), crashed)
		}
		got := f.evidence()
		if len(got.LogTail) != 4<<10 || !strings.HasPrefix(got.LogTail, "[...]") || !strings.HasSuffix(got.LogTail, "\nCaused by: no checkpoint") ||
			got.LogOf != "pod w0, container main" || f.requests("/log?") != 1 {
			f.t.Errorf("after %d calls: %+v", f.requests("/log?"), got)
		}
		f.startIn("other", corev1.ContainerState{Waiting: &corev1.ContainerStateWaiting{Reason: "InvalidImageName", Message: "no"}})
		if got := f.evidence(); got != (admission.Evidence{Detail: "no"}) {
			f.t.Errorf("for another kind of failure: %+v", got)
		}
	})
}

func TestALogThatWasDeletedFirstIsTakenFromTheNextCrash(t *testing.T) {
	inBubble(t, setup{}, func(f *fixture) {
		routes := f.serveSideRoutes()
		f.startIn("deleted", crashed)
		routes.setLog(func() string { return "unable to retrieve container logs for containerd://1" })
		f.startIn("collected", crashed)
		routes.setLog(func() string { return "boom\n" })
		f.startIn("kept", crashed)
		if got := f.evidence(); got != (admission.Evidence{LogTail: "boom", LogOf: "pod kept, container main"}) {
			f.t.Errorf("got %+v", got)
		}
	})
}

func TestAKubeletThatHangsDelaysNoVerdict(t *testing.T) {
	inBubble(t, setup{toml: "breaker.failures = 100"}, func(f *fixture) {
		f.serveSideRoutes().setLog(func() string { time.Sleep(time.Minute); return "" })
		began := time.Now()
		for i := range 20 {
			f.startIn(fmt.Sprint("w", i), crashed)
		}
		if got := f.core.Statuses()[0]; got.Failed != 20 || time.Since(began) != 0 || f.requests("/log?") != 4 {
			f.t.Errorf("after %v and %d calls: %+v", time.Since(began), f.requests("/log?"), got)
		}
		pass(time.Minute)
	})
}

func TestALackingRightIsNamedOnce(t *testing.T) {
	for right, state := range map[string]corev1.ContainerState{"get pods/log": crashed, "list events": creating} {
		inBubble(t, setup{}, func(f *fixture) {
			verb, resource, _ := strings.Cut(right, " ")
			f.serveSideRoutes().set(denying(verb, resource))
			f.startIn("a", state)
			f.startIn("b", state)
			pass(5 * time.Minute)
			if got := f.evidence(); !strings.Contains(got.Hint, right+" in the namespace jobs") || f.logged("a right would tell more") != 1 ||
				f.requests("/log?")+f.requests("/events?fieldSelector") > 5 {
				f.t.Errorf("%s: got %+v after %q; log:\n%s", right, got, f.seen, &f.log)
			}
		})
	}
}

func TestAPodThatStaysInContainerCreatingIsJudgedByItsEvents(t *testing.T) {
	const (
		noSecret = `MountVolume.SetUp failed for volume "keys" : secret "tls" not found`
		noDriver = `MountVolume.MountDevice failed for volume "data" : driver name ebs not found in the list of registered CSI drivers`
		noIP     = `Failed to create pod sandbox: plugin type="aws-cni" failed (add): failed to assign an IP address to container`
		timedOut = "StartTimeout: not running after 4m0s: ContainerCreating (node n1)"
	)
	mounts, sandboxes := []float64{0, 0.5, 1.5, 3.5, 7.5, 15.5, 31.5, 63.5, 127.5}, []float64{0, 13, 26, 39, 52, 65, 78}
	for name, test := range map[string]struct {
		reason, message string
		at              []float64 // in seconds
		failedBy        time.Duration
		cause           string
	}{
		"a Secret is missing": {"FailedMount", noSecret, mounts, 42 * time.Second, "FailedMount: volume keys: the Secret tls is not found (node n1)"},
		"a driver is missing": {"FailedMount", noDriver, mounts, 74 * time.Second, "FailedMount: volume data: the node lacks its CSI driver (node n1)"},
		"no address is free":  {"FailedCreatePodSandBox", noIP, sandboxes, 75 * time.Second, "FailedCreatePodSandBox: no IP address is free (node n1)"},
		// These get further, and then pull for too long.
		"a Secret comes late":   {"FailedMount", noSecret, mounts[:6], 4 * time.Minute, timedOut + "; its last warning was FailedMount: volume keys: the Secret tls is not found"},
		"a driver comes late":   {"FailedMount", noDriver, mounts[:7], 4 * time.Minute, timedOut + "; its last warning was FailedMount: volume data: the node lacks its CSI driver"},
		"an address comes late": {"FailedCreatePodSandBox", noIP, sandboxes[:5], 4 * time.Minute, timedOut + "; its last warning was FailedCreatePodSandBox: no IP address is free"},
		"two slips far apart":   {"FailedMount", "no", []float64{0, 90}, 4 * time.Minute, timedOut + "; its last warning was FailedMount"},
		"a volume is slow":      {"FailedMount", "Unable to attach or mount volumes: timed out", mounts, 4 * time.Minute, timedOut},
		"a volume is on its way from another node": {
			"FailedAttachVolume", `Multi-Attach error for volume "data" Volume is already used`, mounts, 4 * time.Minute,
			timedOut + "; its last warning was FailedAttachVolume: volume data: it is attached to another node",
		},
	} {
		inBubble(t, setup{}, func(f *fixture) {
			routes, began := f.serveSideRoutes(), time.Now()
			f.startIn("w", creating)
			for _, at := range test.at {
				time.AfterFunc(time.Duration(at*float64(time.Second)), func() {
					routes.record(corev1.Event{
						InvolvedObject: corev1.ObjectReference{UID: f.cluster.Pods()[0].UID}, Reason: test.reason, Message: test.message,
						FirstTimestamp: metav1.Now(), LastTimestamp: metav1.Now(), Count: 1,
					})
				})
			}
			for f.core.Statuses()[0].Failed == 0 && time.Since(began) < time.Hour {
				pass(time.Second)
			}
			if took, got := time.Since(began), f.core.Statuses()[0].LastFailure; took > test.failedBy || took < test.failedBy-10*time.Second || got != test.cause {
				f.t.Errorf("%s: failed after %v with %q", name, took, got)
			}
			f.cluster.Update("jobs", "w", func(pod *corev1.Pod) { pod.Status = corev1.PodStatus{Phase: corev1.PodRunning} })
			pass(3 * time.Minute)
			f.want(breaker.Closed, 0, 1, 0)
		})
	}
}

func TestHealthyPodsCostNoLookUp(t *testing.T) {
	inBubble(t, setup{}, func(f *fixture) {
		f.startIn("w", creating)
		pass(25 * time.Second)
		f.cluster.Update("jobs", "w", func(pod *corev1.Pod) { pod.Status = corev1.PodStatus{Phase: corev1.PodRunning} })
		if pass(time.Hour); f.requests("/events")+f.requests("/log") != 0 {
			f.t.Errorf("requests: %q", f.seen)
		}
	})
}

func TestPodsWithNoOwnerHaveTheirEventsOnTheManagerOrTheNamespace(t *testing.T) {
	for manager, want := range map[string]string{"hub": "Pod hub", "": "Namespace jobs", "gone": "Namespace jobs"} {
		inBubble(t, setup{toml: "breaker.failures = 1"}, func(f *fixture) {
			routes := f.serveSideRoutes()
			f.store(worker("hub"))
			f.front.events.manager.Namespace, f.front.events.manager.Name = "jobs", manager
			f.startIn("w", crashed)
			events := routes.written()
			if len(events) != 1 {
				f.t.Fatalf("got %+v", events)
			}
			if on := events[0].InvolvedObject; on.Kind+" "+on.Name != want || on.Kind == "Pod" && on.UID != f.cluster.Pods()[0].UID {
				f.t.Errorf("the Event is on %+v, want %s", on, want)
			}
		})
	}
}

func TestABackOffThatDoesNotSayWhyKeepsThePullsError(t *testing.T) {
	const down = "unexpected status: 503 Service Unavailable"
	for backOff, want := range map[string]struct{ gist, detail string }{
		`Back-off pulling image "w"`:            {"the registry is unavailable", down},
		`Back-off pulling image "w": not found`: {"not found", `Back-off pulling image "w": not found`},
	} {
		inBubble(t, setup{}, func(f *fixture) {
			f.startIn("w", corev1.ContainerState{Waiting: &corev1.ContainerStateWaiting{Reason: "ErrImagePull", Message: down}})
			f.cluster.Update("jobs", "w", func(pod *corev1.Pod) {
				pod.Status.ContainerStatuses[0].State.Waiting = &corev1.ContainerStateWaiting{Reason: "ImagePullBackOff", Message: backOff}
			})
			got := f.want(breaker.Closed, 1, 0, 1).LastFailure
			if !strings.HasPrefix(got, "ImagePullBackOff: ") || !strings.HasSuffix(got, ": "+want.gist+" (node n1)") || f.evidence().Detail != want.detail {
				f.t.Errorf("%s: got %q and %+v", backOff, got, f.evidence())
			}
		})
	}
}
