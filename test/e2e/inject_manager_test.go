package e2e

import (
	"fmt"
	"slices"
	"testing"

	corev1 "k8s.io/api/core/v1"

	"github.com/rmproxy/rmproxy/test/flink"
	"github.com/rmproxy/rmproxy/test/injected"
	"github.com/rmproxy/rmproxy/test/kubelet"
	"github.com/rmproxy/rmproxy/test/spark"
	"github.com/rmproxy/rmproxy/test/suite"
)

// sharedTemplate is for a manager and its workers alike, so that they inherit any label.
func sharedTemplate(container, labels string) string {
	return fmt.Sprintf("metadata:\n  labels: {%s}\nspec:\n  containers:\n    - name: %s\n      securityContext: %s\n",
		labels, container, restrictedContext)
}

const injectLabel = `rmproxy/inject: "true"`

// deadProxy would fail every call of a manager whose NO_PROXY was not extended.
const deadProxy = "HTTP_PROXY=http://127.0.0.1:1"

func TestInjectFlinkByWebhook(t *testing.T) {
	r := newInjectRig(t, "flink")
	injected.StartWebhook(t, r.ns)
	session, pod := flink.Submit(t, r.ns, jobWorkers, "-Dkubernetes.service-account=flink",
		"-Dkubernetes.jobmanager.labels=rmproxy/inject:true",
		"-Dcontainerized.master.env."+deadProxy, "-Dcontainerized.master.env.NO_PROXY=.svc",
		"-Dkubernetes.taskmanager.labels=rmproxy/inject:true",
		"-Dkubernetes.pod-template-file.default="+suite.TempFile(t, sharedTemplate("flink-main-container", "")))
	r.runManager(t, pod, flink.ImageName, session.Image)
}

func TestInjectFlinkByTemplate(t *testing.T) {
	long(t)
	r := newInjectRig(t, "flink")
	template := injectFile(t, sharedTemplate("flink-main-container", ""))
	_, pod := flink.Submit(t, r.ns, jobWorkers, "-Dkubernetes.service-account=flink", "-Dkubernetes.pod-template-file.jobmanager="+template)
	redirect := corev1.EnvVar{Name: "KUBERNETES_MASTER", Value: "http://127.0.0.1:7470"}
	if injected.Count(pod) != 1 || pod.Spec.InitContainers[0].RestartPolicy == nil || !slices.Contains(pod.Spec.Containers[0].Env, redirect) {
		t.Errorf("want a native sidecar and a redirected JobManager in %+v", pod)
	}
}

func TestInjectSparkByWebhook(t *testing.T) {
	r := newInjectRig(t, "spark")
	injected.StartWebhook(t, r.ns)
	application := spark.New(t, r.ns, jobWorkers)
	pod := application.Submit(t,
		"--conf", "spark.kubernetes.authenticate.driver.serviceAccountName=spark",
		"--conf", "spark.kubernetes.driver.label.rmproxy/inject=true",
		"--conf", "spark.kubernetes.driverEnv."+deadProxy, "--conf", "spark.kubernetes.driverEnv.NO_PROXY=.svc",
		"--conf", "spark.kubernetes.driver.podTemplateFile="+suite.TempFile(t, sharedTemplate("main", "")),
		"--conf", "spark.kubernetes.executor.podTemplateFile="+suite.TempFile(t, sharedTemplate("main", injectLabel)))
	r.runManager(t, pod, spark.ImageName, application.Image)
}

// The ordinary form is the harder one: Spark takes a template's first container for the driver,
// and yet the sidecar must come out first.
func TestInjectSparkByTemplate(t *testing.T) {
	long(t)
	r := newInjectRig(t, "spark")
	template := injectFile(t, sharedTemplate("main", ""), "--manager=spark", "--sidecar=ordinary")
	pod := spark.New(t, r.ns, jobWorkers).Submit(t, "--conf", "spark.kubernetes.driver.podTemplateFile="+template)
	if c := pod.Spec.Containers; len(c) != 2 || c[0].Image != injected.Image || c[0].Lifecycle == nil || c[1].Image != spark.ImageName {
		t.Errorf("want the sidecar with its hook, and then the driver, in %+v", c)
	}
}

func (r *injectRig) runManager(t *testing.T, manager *corev1.Pod, imageName string, image kubelet.Image) {
	t.Helper()
	if injected.Count(manager) != 1 {
		t.Fatalf("want one sidecar in %+v", manager)
	}
	kubelet.Start(t, r.ns, kubelet.None)
	pod := kubelet.RunJVMPod(t, r.ns, manager, injected.Images(t, imageName, image), func() bool { return len(r.ns.Creates(t)) > 1 })
	r.wantGuarded(t, pod, jobWorkers)
	for _, line := range sidecarOf(pod).Lines() {
		if line.Level != "INFO" {
			t.Errorf("the sidecar complains: %+v", line)
		}
	}
}
