package e2e

import (
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/rmproxy/rmproxy/test/await"
	"github.com/rmproxy/rmproxy/test/injected"
	"github.com/rmproxy/rmproxy/test/kubelet"
	"github.com/rmproxy/rmproxy/test/spark"
	"github.com/rmproxy/rmproxy/test/suite"
	"github.com/rmproxy/rmproxy/test/yarnjob"
)

// giveUpAfter lets a job of one executor pass Spark's own limit first.
const giveUpAfter = 50 * time.Second

var (
	giveUpConfig = fmt.Sprintf("spark.give_up_after = %q\n", giveUpAfter)
	giveUpCause  = fmt.Sprintf("rmproxy: executors have failed to start for %v (spark.give_up_after), and none runs; last failure: ", giveUpAfter)
)

func TestSparkKeepsTheUsersLimit(t *testing.T) {
	long(t)
	forEachSpark(t, func(t *testing.T, version *spark.Version) {
		t.Helper()
		for way, job := range map[string]sparkJob{
			"conf":             {options: []string{"--conf", "spark.executor.maxNumFailures=1"}},
			"old name in file": {options: []string{"--properties-file", suite.TempFile(t, "spark.yarn.max.executor.failures 1\n")}},
			"system property":  {before: `JAVA_TOOL_OPTIONS="$JAVA_TOOL_OPTIONS -Dspark.executor.maxNumFailures=1"`},
		} {
			t.Run(way, func(t *testing.T) {
				t.Parallel()
				job.version, job.workers = version, 2
				job.start(t).wantEnd(t, "Max number of executor failures (1) reached")
			})
		}
	})
}

func TestSparkKeepsItsLimitInObserveMode(t *testing.T) {
	long(t)
	t.Parallel()
	sparkJob{version: spark.V4, workers: 1, config: `mode = "observe"`}.start(t).wantEnd(t, "Max number of executor failures (3) reached")
}

func TestSparkEndlessFaultUnderExec(t *testing.T) {
	long(t)
	forEachSpark(t, func(t *testing.T, version *spark.Version) {
		t.Helper()
		run := sparkJob{version: version, workers: 1, config: giveUpConfig}.start(t)
		took := run.wantEnd(t, "\n"+giveUpCause+"Error")
		wantEndInTime(t, took, len(run.ns.Creates(t)))
		await.For(t, "the driver's executors to be gone", soon, func() bool { return len(run.ns.ListPods(t)) == 0 })
	})
}

func TestSparkEndlessFaultWithSidecar(t *testing.T) {
	t.Parallel()
	r := newInjectRig(t, "spark")
	injected.StartWebhook(t, r.ns, "--config", suite.TempFile(t, giveUpConfig))
	application := spark.V4.New(t, r.ns, 1)
	template := suite.TempFile(t, sharedTemplate("main", ""))
	driver := application.Submit(t,
		"--conf", "spark.kubernetes.authenticate.driver.serviceAccountName=spark",
		"--conf", "spark.kubernetes.driver.label.rmproxy/inject=true",
		"--conf", "spark.kubernetes.driver.podTemplateFile="+template,
		"--conf", "spark.kubernetes.executor.podTemplateFile="+template)
	kubelet.StartByPod(t, r.ns, func(pod *corev1.Pod) kubelet.Fault {
		if pod.Labels["spark-role"] == "driver" {
			return kubelet.None
		}
		return kubelet.Crash
	})
	pod := kubelet.RunJVMPod(t, r.ns, driver, injected.Images(t, spark.ImageName, application.Image), func() bool { return len(r.ns.Creates(t)) > 1 })

	await.For(t, "the driver's pod to get a deadline", 3*time.Minute, func() bool {
		if pod.Container("main").Exited() {
			t.Fatalf("the driver exited with code %d", pod.Container("main").ExitCode())
		}
		var err error
		if driver, err = r.ns.Pods().Get(t.Context(), driver.Name, metav1.GetOptions{}); err != nil {
			t.Fatal(err)
		}
		return driver.Spec.ActiveDeadlineSeconds != nil
	})
	wantEndInTime(t, time.Since(r.ns.Creates(t)[1]), sidecarOf(pod).Workload(t).Failed)
	cause := driver.Annotations["rmproxy/gave-up"]
	if *driver.Spec.ActiveDeadlineSeconds != 1 || !strings.HasPrefix(cause, giveUpCause+"Error") {
		t.Errorf("the deadline is %d s, and the cause %q", *driver.Spec.ActiveDeadlineSeconds, cause)
	}
	events, err := r.ns.Core.Events(r.ns.Name).List(t.Context(), metav1.ListOptions{FieldSelector: "reason=GaveUp"})
	if err != nil || !slices.ContainsFunc(events.Items, func(e corev1.Event) bool { return e.Message == cause && e.InvolvedObject.UID == driver.UID }) {
		t.Errorf("want the cause in an Event on the driver's pod, got %+v, %v", events, err)
	}
}

func TestYARNSparkEndlessFault(t *testing.T) {
	long(t)
	c := yarnjob.Cluster(t)
	job := yarnjob.Spark(t, c, yarnjob.Configured(t, c, "Spark", giveUpConfig), yarnjob.NewSquares(t, 1000, 1))
	began := awaitFirstWorker(t, c, job)
	report := c.AwaitEnd(t, job.ID, 3*time.Minute)
	wantEndInTime(t, time.Since(began), len(job.Workers(t)))
	if attempts := len(c.Attempts(t, job.ID)); report.FinalStatus != "FAILED" || !strings.Contains(report.Diagnostics, giveUpCause+"exit status 1") || attempts != 1 {
		t.Errorf("after %d attempts the job ended as %+v", attempts, report)
	}
}

// wantEndInTime is for a job of one executor. It allows for the failures that open the breaker, and for a shutdown.
func wantEndInTime(t *testing.T, took time.Duration, failed int) {
	t.Helper()
	if took < giveUpAfter || took > giveUpAfter+40*time.Second || failed <= sparkLimit(1) {
		t.Errorf("the job ended after %v and %d failed executors, want a little over %v and more than Spark's own limit", took, failed, giveUpAfter)
	}
	t.Logf("measured: ended %.0f s after the first executor, of which %d were made", took.Seconds(), failed)
}
