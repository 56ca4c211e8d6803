package demo

import (
	"bufio"
	"context"
	"io"
	"log/slog"
	"regexp"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/rmproxy/rmproxy/internal/admin/client"
	"github.com/rmproxy/rmproxy/internal/demo/kubesim"
	"github.com/rmproxy/rmproxy/test/await"
)

func TestOutagesRecur(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		const job = "clickstream"
		cluster, part := kubesim.New(), cast[job]
		m := newManager("http://cluster.invalid", castNamespace, inProcess{cluster})
		go (&kubelet{cluster: cluster, parts: cast}).run(t.Context())
		began := time.Now()
		for _, step := range []struct {
			at, wait time.Duration
			want     corev1.PodPhase
		}{
			{part.from, time.Second, corev1.PodFailed},
			{part.to, time.Second, corev1.PodRunning},
			{part.to + 2*time.Second, 4 * shortestTask, corev1.PodSucceeded},
			{part.period + part.from, time.Second, corev1.PodFailed},
		} {
			time.Sleep(step.at - time.Since(began))
			if err := m.create(t.Context(), job, "worker"); err != nil {
				t.Fatal(err)
			}
			time.Sleep(step.wait)
			if pod := cluster.Pods()[0]; pod.Status.Phase != step.want || pod.Spec.NodeName == "" {
				t.Errorf("%+v: the pod is %s on node %q", step, pod.Status.Phase, pod.Spec.NodeName)
			}
			cluster.Delete(castNamespace, "worker")
		}
	})
}

func TestServe(t *testing.T) {
	ctx, stop := context.WithCancel(t.Context())
	defer stop()
	printed, out := io.Pipe()
	done := make(chan error, 1)
	go func() {
		defer out.Close()
		done <- Serve(ctx, out, ServeOptions{}, slog.New(slog.DiscardHandler))
	}()

	var page string
	for lines, found := bufio.NewScanner(printed), false; !found; {
		if !lines.Scan() {
			t.Fatalf("no address was printed: %v", <-done)
		}
		_, page, found = strings.Cut(lines.Text(), "Status page:")
	}
	client, err := client.New(strings.TrimSpace(page), "")
	if err != nil {
		t.Fatal(err)
	}
	for _, want := range []struct{ job, pattern string }{
		{"clickstream", `(?s)cooling down.*its template.*exited with code 1.*[1-8] parked.*checkpoint store`},
		{"ranking", `(?s)admitting.*a bad node.*Barred nodes: +sim-6\n.*8 running`},
	} {
		await.For(t, want.job+" to show "+want.pattern, 2*time.Minute, func() bool {
			var status strings.Builder
			return client.Status(ctx, &status, "simulated/"+want.job, false) == nil && regexp.MustCompile(want.pattern).MatchString(status.String())
		})
	}
	stop()
	if err := <-done; err != nil {
		t.Errorf("after the stop: %v", err)
	}
}
