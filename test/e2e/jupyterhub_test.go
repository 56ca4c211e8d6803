package e2e

import (
	"fmt"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/rmproxy/rmproxy/test/cluster"
	"github.com/rmproxy/rmproxy/test/compare"
	"github.com/rmproxy/rmproxy/test/jupyterhub"
	"github.com/rmproxy/rmproxy/test/kubelet"
)

// A login is one user who asks for a server.
type login struct {
	at      time.Duration
	profile jupyterhub.Profile
}

func logins(count int, profile jupyterhub.Profile, from, every time.Duration) []login {
	all := make([]login, count)
	for i := range all {
		all[i] = login{from + time.Duration(i)*every, profile}
	}
	return all
}

// TestJupyterHub compares times to the second, so its cases run beside no other test.
func TestJupyterHub(t *testing.T) {
	const good, broken, s = jupyterhub.Good, jupyterhub.Broken, time.Second
	for name, test := range map[string]struct {
		logins []login
		outage time.Duration
		failed int
		short  bool
	}{
		"healthy": {logins: logins(20, good, 0, s/2)},
		// The kubelet pulls again after 10, 30 and 70 s, so the first two miss the Hub's 60 s.
		"outage":          {logins: logins(10, good, 0, 8*s), outage: 42 * s, failed: 2},
		"one broken user": {logins: slices.Concat(logins(1, broken, 0, 0), logins(26, good, s, 2*s)), failed: 1},
		"never mended":    {logins: slices.Concat(logins(6, broken, 0, s), logins(20, good, 8*s, s), logins(2, broken, 12*s, 4*s)), failed: 8, short: true},
	} {
		t.Run(name, func(t *testing.T) {
			if !test.short {
				long(t)
			}
			t.Parallel()
			tasks := compare.Run(t, func(t *testing.T, side compare.Side) []compare.Task {
				t.Helper()
				return serveLogins(t, side, test.logins, test.outage)
			})
			if failed := compare.Failed(tasks[compare.Direct]); failed != test.failed {
				t.Errorf("%d spawns failed direct, want %d", failed, test.failed)
			}
		})
	}
}

// serveLogins times each spawn until its pod runs. The Hub looks for that at random moments, up to 5 s apart.
func serveLogins(t *testing.T, side compare.Side, all []login, outage time.Duration) []compare.Task {
	t.Helper()
	ns := cluster.NewNamespace(t)
	hub, ranAt := jupyterhub.Start(t, ns, side), watchFirstRuns(t, ns, "hub.jupyter.org/username")
	nodes, began := kubelet.StartPool(t, ns, kubelet.Pool{Nodes: 2, StartTime: compare.StartTime}, kubelet.None), time.Now()
	nodes.SetFaultByPod(func(pod *corev1.Pod) kubelet.Fault {
		if pod.Spec.Containers[0].Image == jupyterhub.Broken.Image() || time.Since(began) < outage {
			return kubelet.ImagePull
		}
		return kubelet.None
	})

	tasks := make([]compare.Task, len(all))
	var users sync.WaitGroup
	for i, l := range all {
		users.Go(func() {
			time.Sleep(l.at)
			name, asked := fmt.Sprint("user", i), time.Now()
			spawn, err := hub.Spawn(t.Context(), name, l.profile)
			if err != nil {
				t.Error(err)
			}
			tasks[i] = compare.Task{
				Name: name, Failed: !spawn.Ready, Healthy: l.profile == jupyterhub.Good && l.at >= outage, Took: ranAt(name).Sub(asked), Said: spawn.Page,
			}
			if !spawn.Ready {
				tasks[i].Cause = "failed to pull"
			}
		})
	}
	users.Wait()
	if side == compare.OurRole && compare.Failed(tasks) > 5 {
		wantEventsOnlyOnTheHub(t, ns)
	}
	return tasks
}

// wantEventsOnlyOnTheHub is for notebooks, which have no owner, and whose own Events their users see.
func wantEventsOnlyOnTheHub(t *testing.T, ns *cluster.Namespace) {
	t.Helper()
	events, err := ns.Core.Events(ns.Name).List(t.Context(), metav1.ListOptions{FieldSelector: "source=rmproxy"})
	if err != nil || len(events.Items) == 0 {
		t.Fatalf("the sidecar has written no Event: %v", err)
	}
	for _, event := range events.Items {
		if on := event.InvolvedObject; !strings.HasPrefix(on.Name, "manager-") || on.UID == "" {
			t.Errorf("the Event %q is on %+v", event.Message, on)
		}
	}
}

// watchFirstRuns says when a pod with each value of the label was first seen running.
func watchFirstRuns(t *testing.T, ns *cluster.Namespace, label string) func(value string) time.Time {
	t.Helper()
	watch, err := ns.Pods().Watch(t.Context(), metav1.ListOptions{FieldSelector: "status.phase=Running", ResourceVersion: "0"})
	if err != nil {
		t.Fatal(err)
	}
	var mu sync.Mutex
	first := map[string]time.Time{}
	go func() {
		for event := range watch.ResultChan() {
			mu.Lock()
			if pod, ok := event.Object.(*corev1.Pod); ok && first[pod.Labels[label]].IsZero() {
				first[pod.Labels[label]] = time.Now()
			}
			mu.Unlock()
		}
	}()
	return func(value string) time.Time {
		mu.Lock()
		defer mu.Unlock()
		return first[value]
	}
}
