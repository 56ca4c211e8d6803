package inject

import (
	"errors"
	"fmt"
	"slices"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"
	"sigs.k8s.io/yaml"
)

const mountedAccount = "volumeMounts: [{name: api, mountPath: " + AccountDir + "}]"

func parse(t *testing.T, text string) *corev1.Pod {
	t.Helper()
	var pod corev1.Pod
	if err := yaml.UnmarshalStrict([]byte(text), &pod); err != nil {
		t.Fatal(err)
	}
	return &pod
}

// show gives each edit a line.
func show(edits []Edit) string {
	var lines strings.Builder
	for _, edit := range edits {
		fmt.Fprintf(&lines, "%s %s\n", strings.Join(edit.Path, "."), edit.Value)
	}
	return lines.String()
}

func TestPlan(t *testing.T) {
	for name, test := range map[string]struct {
		pod      string
		target   Target
		ordinary bool
		want     []string // each within the edits or the note
		not      string
	}{
		"Flink's container is found by name": {
			pod:  "spec: {containers: [{name: logs}, {name: flink-main-container}]}",
			want: []string{`containers.1.env.- {"name":"KUBERNETES_MASTER","value":"http://127.0.0.1:7470"}`, "--manager=flink"},
			not:  trustVolume,
		},
		"a Flink template gets the container that it lacks": {
			pod: "spec: {containers: [{name: logs}]}", target: Target{Partial: true, Manager: Flink},
			want: []string{`spec.containers.- {"name":"flink-main-container"}`, "containers.1.env.-"},
		},
		"a whole pod gets none": {
			pod: "spec: {containers: [{name: main}]}", target: Target{Manager: Flink},
			want: []string{"containers.0.env.-"}, not: FlinkContainer,
		},
		"Flink is redirected already": {
			pod:  "spec: {containers: [{name: flink-main-container, env: [{name: KUBERNETES_MASTER, value: 'http://127.0.0.1:7470'}]}]}",
			want: []string{"--manager=flink"}, not: FlinkVariable,
		},
		"a driver that Airflow submitted": {
			pod:  "{metadata: {labels: {spark-role: driver, dag_id: a}}, spec: {containers: [{name: logs}, {name: main, args: [driver, --class, A]}]}}",
			want: []string{`containers.1.args.1 "--conf"`, `containers.1.args.2 "spark.kubernetes.driver.master=http://127.0.0.1:7470"`},
			not:  "cannot be redirected",
		},
		"a Spark template needs a setting, and its driver first": {
			pod: "spec: {containers: [{name: main}]}", target: Target{Partial: true, Manager: Spark}, ordinary: true,
			want: []string{"add --conf spark.kubernetes.driver.master=", `spec.containers.- {"name":"rmproxy"`},
		},
		"the driver from an injected template gets only the setting": {
			pod:  "spec: {initContainers: [{name: rmproxy, args: [sidecar, --manager=spark]}], containers: [{name: main, args: [driver]}]}",
			want: []string{`containers.0.args.1 "--conf"`}, not: `"name":"rmproxy`,
		},
		"an ordinary sidecar starts first, and is not kubectl's default": {
			pod: "spec: {containers: [{name: main}]}", ordinary: true,
			want: []string{`spec.containers.0 {"name":"rmproxy"`, "postStart", `default-container "main"`}, not: "restartPolicy",
		},
		"a client's own mount is moved, and shared with the sidecar": {
			pod: "spec: {containers: [{name: main, " + mountedAccount + "}]}", target: Target{Admitted: true},
			want: []string{`volumeMounts.0.mountPath "` + MovedAccountDir, `{"name":"api","readOnly":true,"mountPath":"` + AccountDir},
			not:  clusterVolume,
		},
		"a client with no mount is given no token": {
			pod: "spec: {containers: [{name: main}]}", want: []string{trustVolume, clusterVolume}, not: "serviceAccountToken",
		},
		"a client's own address goes to the sidecar": {
			pod:  "spec: {containers: [{name: main, env: [{name: KUBERNETES_SERVICE_HOST, value: api.test}]}]}",
			want: []string{`env.0 {"name":"KUBERNETES_SERVICE_HOST","value":"127.0.0.1"}`, `"env":[{"name":"KUBERNETES_SERVICE_HOST","value":"api.test"}`},
		},
		"an annotation names the container": {
			pod:  "{metadata: {annotations: {rmproxy/container: b, kubectl.kubernetes.io/default-container: a}}, spec: {containers: [{name: a}, {name: b}]}}",
			want: []string{"containers.1.env"}, not: "containers.0",
		},
		"a mesh's container is not the manager": {
			pod: "spec: {containers: [{name: linkerd-proxy}, {name: b}]}", want: []string{"containers.1.env"}, not: "containers.0",
		},
		"no volume keeps the node from being removed": {
			pod: "spec: {containers: [{name: a}]}", want: []string{`"emptyDir":{"medium":"Memory"}`}, not: `"emptyDir":{}`,
		},
		"a task that says it is a manager": {
			pod:  "{metadata: {labels: {dag_id: a}, annotations: {rmproxy/manager: client}}, spec: {containers: [{name: a}]}}",
			want: []string{"--manager=client"},
		},
		"loopback goes past a web proxy": {
			pod:  "spec: {containers: [{name: a, env: [{name: https_proxy, value: b}, {name: no_proxy, value: .svc}]}]}",
			want: []string{`env.1 {"name":"no_proxy","value":".svc,127.0.0.1"}`},
		},
		"a star for every host stays alone": {
			pod:  "spec: {containers: [{name: a, env: [{name: https_proxy, value: b}, {name: no_proxy, value: '*'}]}]}",
			want: []string{"--manager=client"}, not: "no_proxy",
		},
		"no probe has to pass a mesh": {
			pod:  "spec: {containers: [{name: a}, {name: istio-proxy}]}",
			want: []string{`"startupProbe":{"exec"`, `"livenessProbe":{"exec"`}, not: "httpGet",
		},
		"the pod's own TOML wins": {
			pod:  "{metadata: {annotations: {rmproxy/config: ''}}, spec: {containers: [{name: a}]}}",
			want: []string{`labels.rmproxy/inject "true"`}, not: "observe",
		},
		"the user is left open": {
			pod: "spec: {securityContext: {runAsUser: 185}, containers: [{name: a}]}", want: []string{`"runAsNonRoot":true`}, not: "runAsUser",
		},
		"unless it would be root": {
			pod: "spec: {securityContext: {runAsUser: 0}, containers: [{name: a}]}", want: []string{`"runAsUser":65532`},
		},
		"or a later webhook has made it root": {
			pod: "spec: {securityContext: {runAsUser: 0}, containers: [{name: a}], " +
				"initContainers: [{name: b}, {name: rmproxy, securityContext: {runAsNonRoot: true}}]}",
			target: Target{Admitted: true}, want: []string{"spec.initContainers.1.securityContext.runAsUser 65532"}, not: "left alone",
		},
		"which is mended only once": {
			pod:    "spec: {securityContext: {runAsUser: 0}, containers: [{name: rmproxy, securityContext: {runAsUser: 65532}}, {name: a}]}",
			target: Target{Admitted: true}, want: []string{"left alone"}, not: "runAsUser",
		},
	} {
		t.Run(name, func(t *testing.T) {
			test.target.Pod = parse(t, test.pod)
			result, err := Plan(test.target, Options{Image: "rmproxy", Config: "mode = 'observe'", Ordinary: test.ordinary})
			got := show(result.Edits) + result.Note
			missing := slices.ContainsFunc(test.want, func(want string) bool { return !strings.Contains(got, want) })
			if err != nil || missing || test.not != "" && strings.Contains(got, test.not) {
				t.Errorf("want %q and not %q, got %v and:\n%s", test.want, test.not, err, got)
			}
		})
	}
}

func TestPlanLeavesAlone(t *testing.T) {
	for _, metadata := range []string{
		"labels: {component: taskmanager, type: flink-native-kubernetes}, annotations: {rmproxy/manager: flink}",
		"labels: {spark-role: executor}, annotations: {rmproxy/manager: spark}",
		"labels: {airflow-worker: '1'}",
		"ownerReferences: [{kind: Pod, name: manager}]",
		"labels: {workflows.argoproj.io/workflow: a}",
		"labels: {rmproxy/inject: 'false'}",
	} {
		pod := parse(t, "{metadata: {"+metadata+"}, spec: {containers: [{name: a}]}}")
		if result, err := Plan(Target{Pod: pod}, Options{}); err != nil || len(result.Edits) > 0 || result.Note == "" {
			t.Errorf("%s: got %+v, %v", metadata, result, err)
		}
	}
}

func TestPlanNamesObstacles(t *testing.T) {
	for spec, want := range map[string]string{
		"hostNetwork: true, containers: [{name: a}]":                                             "host's network",
		"nodeSelector: {kubernetes.io/os: windows}, containers: [{name: a}]":                     "Windows",
		"automountServiceAccountToken: false, containers: [{name: a}]":                           "no service account token",
		"containers: [{name: a}, {name: b, ports: [{containerPort: 7471}]}]":                     `"b" has port 7471`,
		"volumes: [{name: rmproxy-state}], containers: [{name: a}]":                              `volume "rmproxy-state"`,
		"containers: [{name: a, env: [{name: HTTP_PROXY, value: b}]}]":                           "NO_PROXY",
		"containers: [{name: flink-main-container, env: [{name: KUBERNETES_MASTER, value: b}]}]": "sets KUBERNETES_MASTER",

		"containers: [{name: spark-kubernetes-driver, args: [driver, --conf, spark.kubernetes.driver.master=b]}]": "sets spark.kubernetes",

		"containers: [{name: flink-main-container, env: [{name: HTTP_PROXY, value: b}, {name: NO_PROXY, value: '*'}]}]": "NO_PROXY",
	} {
		result, err := Plan(Target{Pod: parse(t, "spec: {"+spec+"}")}, Options{})
		if got, _ := errors.AsType[ObstacleError](err); !strings.Contains(string(got), want) || len(result.Edits) > 0 {
			t.Errorf("%s: got %v and %d edits, want the obstacle %q", spec, err, len(result.Edits), want)
		}
	}
}
