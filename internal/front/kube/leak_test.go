package kube

import (
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"slices"
	"strings"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/rmproxy/rmproxy/test/leak"
)

var (
	serverMessages = []string{
		`admission webhook "<name>" denied the request: <text>`,
		`Internal error occurred: failed calling webhook "<name>": failed to call webhook: Post "<text>": <text>`,
		`pods "w" is forbidden: ValidatingAdmissionPolicy '<name>' with binding '<name>' denied request: <text>`,
		`pods "w" is forbidden: exceeded quota: <name>, requested: <name>=1, used: <name>=3, limited: <name>=3`,
		`pods "w" is forbidden: failed quota: <name>: must specify limits.cpu for: <text>`,
		`pods "w" is forbidden: violates PodSecurity "restricted:latest": <text>`,
		`pods "w" is forbidden: error looking up service account jobs/<name>: <text>`,
		`pods "w" is forbidden: no PriorityClass with name <name> was found`,
		`pods "w" is forbidden: pod rejected: RuntimeClass "<name>" not found`,
		`Pod "w" is invalid: spec.containers[0].env[0].name: Invalid value: "<text>": <text>`,
		`Pod in version "v1" cannot be handled as a Pod: <text>`,
	}
	configMessages  = []string{`secret "<name>" not found`, `configmap "<name>" not found`, `couldn't find key zq7x in Secret jobs/<name>`, `failed: <text>`}
	warningMessages = []string{
		`MountVolume.SetUp failed for volume "<name>" : secret "<name>" not found`,
		`MountVolume.SetUp failed for volume "<name>" : mount failed: exit status 32, arguments: <text>`,
		`Failed to create pod sandbox: rpc error: <text>`,
	}
	anyMessages = slices.Concat(serverMessages, configMessages, warningMessages, []string{
		`exec: "<text>": executable file not found in $PATH`, `failed to pull and unpack image "<text>": 503 Service Unavailable`,
		`Pod was rejected: Node didn't have enough resource: <text>, requested: 1, used: 1, capacity: 1`,
	})
)

// A leakTrial is one pod that is full of secrets, and one way for it to fail.
type leakTrial struct {
	*fixture
	leak.Planter
	pod   *corev1.Pod
	extra *sideRoutes
	said  []string // by the proxy, to its callers
}

var leakFaults = map[string]func(*leakTrial){
	"a refusal": func(l *leakTrial) {
		var status metav1.Status
		leak.Fill(l.Planter, &status)
		status.TypeMeta, status.Message = metav1.TypeMeta{Kind: "Status", APIVersion: "v1"}, l.Text(leak.Pick(l.Planter, serverMessages...), anyMessages)
		status.Reason = leak.Pick(l.Planter, status.Reason, "Forbidden", "Invalid")
		status.Details.Causes[0].Field = leak.Pick(l.Planter, "", "spec.", "metadata.labels[", "spec.containers[0].") + l.Secret()
		code := leak.Pick(l.Planter, 400, 403, 422, 429, 500)
		l.extra.set(onCreates(func(w http.ResponseWriter, _ *http.Request) { answerJSON(w, code, status) }))
		l.try(l.pod)
	},
	"an answer that is not HTTP": func(l *leakTrial) {
		answer := leak.Pick(l.Planter, "", "HTTP/1.1 200 OK\r\n", "HTTP/1.1 ", "HTTP/1.1 200 OK\r\nContent-Length: ") + leak.Mark + " " + leak.Mark + "\r\n\r\n"
		l.extra.set(onCreates(func(w http.ResponseWriter, r *http.Request) {
			_, _ = io.Copy(io.Discard, r.Body)
			conn, _, _ := http.NewResponseController(w).Hijack()
			defer conn.Close()
			_, _ = io.WriteString(conn, answer)
		}))
		l.try(l.pod)
	},
	"refusals of the proxy's own calls": func(l *leakTrial) {
		l.extra.set(func(w http.ResponseWriter, r *http.Request) bool {
			own := r.Header.Get("Authorization") == "Bearer proxy"
			answerStatus(w, map[bool]int{true: 403, false: 400}[own], leak.Mark, "denied: "+leak.Mark)
			return true
		})
		l.try(l.pod)
	},
	"the pod's end": func(l *leakTrial) {
		l.become(func(s *corev1.PodStatus, _ *corev1.ContainerStatus) {
			s.Phase, s.Reason, s.Message = corev1.PodFailed, leak.Pick(l.Planter, l.Secret(), "", "Evicted", "OutOfcpu"), l.Forgery(anyMessages)
		})
	},
	"an exit": func(l *leakTrial) {
		l.become(func(_ *corev1.PodStatus, c *corev1.ContainerStatus) {
			exit := &corev1.ContainerStateTerminated{ExitCode: 1, Message: l.Forgery(anyMessages)}
			exit.Reason, c.State.Terminated = leak.Pick(l.Planter, l.Secret(), "Error", "OOMKilled", "StartError"), exit
		})
	},
	"a wait": func(l *leakTrial) {
		l.become(func(_ *corev1.PodStatus, c *corev1.ContainerStatus) {
			c.State.Waiting = &corev1.ContainerStateWaiting{Message: l.Forgery(anyMessages), Reason: leak.Pick(l.Planter, l.Secret(),
				"ErrImagePull", "ImagePullBackOff", "InvalidImageName", "RunContainerError", "PostStartHookError", "CrashLoopBackOff")}
		})
	},
	"its configuration": func(l *leakTrial) {
		l.become(func(_ *corev1.PodStatus, c *corev1.ContainerStatus) {
			c.State.Waiting = &corev1.ContainerStateWaiting{Reason: "CreateContainerConfigError", Message: l.Text(leak.Pick(l.Planter, configMessages...), anyMessages)}
		})
	},
	"an Event": func(l *leakTrial) {
		l.become(func(_ *corev1.PodStatus, c *corev1.ContainerStatus) {
			c.State.Waiting = &corev1.ContainerStateWaiting{Reason: "ContainerCreating"}
		})
		var event corev1.Event
		leak.Fill(l.Planter, &event)
		event.InvolvedObject.UID, event.Series, event.Count = l.cluster.Pods()[0].UID, nil, leak.Pick[int32](l.Planter, 1, 9)
		event.Reason, event.Message = leak.Pick(l.Planter, "FailedMount", "FailedCreatePodSandBox"), l.Text(leak.Pick(l.Planter, warningMessages...), anyMessages)
		event.FirstTimestamp, event.LastTimestamp = metav1.NewTime(time.Now().Add(-time.Minute)), metav1.Now()
		l.extra.record(event)
	},
}

// become stores the pod, and gives it a status that has secrets wherever edit puts nothing else.
func (l *leakTrial) become(edit func(*corev1.PodStatus, *corev1.ContainerStatus)) {
	l.try(l.pod)
	l.cluster.Update("jobs", l.pod.Name, func(pod *corev1.Pod) {
		leak.Fill(l.Planter, &pod.Status)
		pod.Spec.NodeName, pod.Status.Phase, pod.Status.InitContainerStatuses = "n1", corev1.PodPending, nil
		c := &pod.Status.ContainerStatuses[0]
		c.Name, c.State, c.LastTerminationState = "main", corev1.ContainerState{}, corev1.ContainerState{}
		edit(&pod.Status, c)
	})
}

// secretPod has a secret in every field but the names of itself, its workload, its owner, its container and its node.
func secretPod(p leak.Planter) *corev1.Pod {
	pod := &corev1.Pod{}
	leak.Fill(p, pod)
	pod.TypeMeta, pod.Name, pod.Namespace, pod.Labels["app"] = worker("").TypeMeta, "w", "jobs", "etl"
	pod.OwnerReferences = leak.Pick(p, nil, []metav1.OwnerReference{{Kind: "Deployment", Name: "etl", UID: "owner"}})
	pod.Spec.NodeName, pod.Spec.SchedulingGates = "", nil
	pod.Spec.Containers[0].Name, pod.Spec.Containers[0].Image = "main", leak.Pick(p, leak.Images...)
	clear(pod.Spec.Containers[0].Resources.Requests) // a resource's name is one too
	return pod
}

func TestNoSecretLeavesTheProxy(t *testing.T) {
	const seeds = 16
	for name, fail := range leakFaults {
		t.Run(name, func(t *testing.T) {
			shown := 0
			for seed := range seeds {
				inBubble(t, setup{toml: "breaker = {failures = 1, hold = false, start_timeout = '45s', cooldown = '2m', max_cooldown = '2m'}", parks: true}, func(f *fixture) {
					l := &leakTrial{fixture: f, Planter: leak.NewPlanter(seed), extra: f.serveSideRoutes()}
					if l.run(fail) {
						shown++
					}
				})
			}
			if shown < seeds/3 {
				t.Errorf("only %d of %d trusted readers were shown the secret", shown, seeds)
			}
		})
	}
}

func (l *leakTrial) run(fail func(*leakTrial)) (shown bool) {
	outlets := leak.Watch(l.t, l.core, &l.spans)
	l.pod = secretPod(l.Planter)
	l.extra.setLog(func() string { return leak.Mark })
	fail(l)
	pass(50 * time.Second)

	// One sibling is parked if it can be, and one that has a node is refused.
	for i, node := range []string{"", "n2"} {
		sibling := l.pod.DeepCopy()
		sibling.Name, sibling.Spec.NodeName = fmt.Sprint("sibling", i), node
		if got := l.try(sibling); got.code != http.StatusCreated {
			l.said = append(l.said, got.Message)
		}
	}
	var marks []string
	for _, pod := range l.cluster.Pods() {
		for key, value := range pod.Annotations {
			if strings.HasPrefix(key, "rmproxy/") {
				marks = append(marks, value)
			}
		}
	}
	cause := l.core.Statuses()[0].LastFailure
	if refusals := strings.Join(l.said, "\n"); cause == "" || !strings.Contains(refusals, cause) || l.logged("state changed") == 0 {
		l.t.Errorf("the cause %q is not in the log, or not in the refusals %q", cause, refusals)
	}
	section, _ := l.front.Snapshot()
	events, _ := json.Marshal(l.extra.written())
	l.mu.Lock()
	log := l.log.String()
	l.mu.Unlock()
	return outlets.Check(map[string]string{
		"the log": log, "an Event": string(events), "the front's state": string(section),
		"a refusal": strings.Join(l.said, "\n"), "a parked pod's marks": strings.Join(marks, "\n"),
	})
}
