package e2e

import (
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/rmproxy/rmproxy/test/await"
	"github.com/rmproxy/rmproxy/test/cluster"
	"github.com/rmproxy/rmproxy/test/compare"
	"github.com/rmproxy/rmproxy/test/flink"
	"github.com/rmproxy/rmproxy/test/flinkoperator"
	"github.com/rmproxy/rmproxy/test/injected"
	"github.com/rmproxy/rmproxy/test/loopback"
)

// The CRD of this operator is older than native sidecars.
const ordinarySidecar = "--sidecar=ordinary"

const flinkDeployment = `apiVersion: flink.apache.org/v1beta1
kind: FlinkDeployment
metadata: {name: job}
spec:
  image: flink
  flinkVersion: v1_19
  serviceAccount: %s
  flinkConfiguration:
    slotmanager.number-of-slots.min: "%d"
    rest.port: %q
    jobmanager.rpc.port: %q
    blob.server.port: %q
  taskManager: {resource: {cpu: 1, memory: 1024m}}
  jobManager:
    resource: {cpu: 1, memory: 1024m}
    podTemplate: {metadata: {labels: {%s}}}
`

func TestFlinkOperator(t *testing.T) {
	long(t)
	bySide, all := namespacePerSide(t)
	flinkoperator.Start(t, all...)
	compare.Run(t, func(t *testing.T, side compare.Side) []compare.Task {
		t.Helper()
		ns := bySide[side]
		submitAsGuided(t, side, ns, flinkoperator.JobAccount, "flink", func(account, labels string) string {
			return fmt.Sprintf(flinkDeployment, account, operatedWorkers, loopback.Port(), loopback.Port(), loopback.Port(), labels)
		}, ordinarySidecar)
		pool := &operatedPool{ns: ns, workers: "component=taskmanager", request: "Creating new TaskManager pod", outageStarts: 2 * operatedWorkers}
		pool.boot(t, side, flinkoperator.AddJobManager(t, ns, "job"), flink.SessionImage(t, ns))
		tasks := pool.goThroughFaults(t)

		// A session cluster tries for ever.
		const watched = time.Minute
		wasted, logged := pool.nodes.Wasted(), len(pool.manager.Log())
		failed := await.Within(watched, pool.manager.Exited)
		t.Logf("measured: %s: never mended: %d wasted starts in %v", t.Name(), pool.nodes.Wasted()-wasted, watched)
		pool.wantParked(t)
		return append(tasks, compare.Task{Name: "never-mended", Failed: failed, Cause: "exitCode=1, reason=Error", Said: pool.manager.Log()[logged:]})
	})
}

func TestFlinkOperatorAmountsAndTemplates(t *testing.T) {
	long(t)
	ns := cluster.NewNamespace(t)
	flinkoperator.Start(t, ns)
	submit := func(name, spec string) *corev1.Pod {
		submitUnderMaximum(t, ns, fmt.Sprintf(`{apiVersion: flink.apache.org/v1beta1, kind: FlinkDeployment, metadata: {name: %s},
			spec: {image: flink, flinkVersion: v1_19, serviceAccount: %s, taskManager: {resource: {memory: 1g}}, %s}}`,
			name, flinkoperator.JobAccount, spec), ordinarySidecar)
		pod := flinkoperator.AddJobManager(t, ns, name)
		wantFilled(t, pod)
		return pod
	}
	submit("flinks-units", `jobManager: {resource: {cpu: 1.9, memory: 1900m}}`)
	submit("kubernetes-units", `jobManager: {resource: {cpu: 1.85, memory: 1920Mi}}`)
	submit("settings", `flinkConfiguration: {jobmanager.memory.process.size: 1920 mb, kubernetes.jobmanager.cpu.amount: "1.9"}`)
	submit("factors", `jobManager: {resource: {cpu: 1.25, memory: 1280m}},
		flinkConfiguration: {kubernetes.jobmanager.cpu.limit-factor: "1.5", kubernetes.jobmanager.memory.limit-factor: "1.5"}`)

	const small = `resources: {limits: {cpu: 200m, memory: 200Mi}}`
	pod := submit("shared-template", `jobManager: {resource: {cpu: 1.7, memory: 1700m}}, podTemplate: {spec: {
		containers: [{name: shipper, image: shipper, `+small+`}, {name: flink-main-container, volumeMounts: [{name: logs, mountPath: /logs}]}],
		volumes: [{name: logs, emptyDir: {}}]}}`)
	var got []string
	for _, c := range slices.Concat(pod.Spec.InitContainers, pod.Spec.Containers) {
		got = append(got, fmt.Sprint(c.Name, "=", c.Image, " ", strings.Contains(c.String(), "/logs")))
	}
	slices.Sort(got)
	if want := []string{"flink-main-container=flink true", "rmproxy=" + injected.Image + " false", "shipper=shipper false"}; !slices.Equal(got, want) {
		t.Errorf("the operator has merged the templates into %q, want %q", got, want)
	}
}
