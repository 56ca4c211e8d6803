package airflow

import (
	"context"
	"net/http"
	"strings"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/rmproxy/rmproxy/test/cluster"
	"github.com/rmproxy/rmproxy/test/compare"
	"github.com/rmproxy/rmproxy/test/kubelet"
	"github.com/rmproxy/rmproxy/test/loopback"
)

// StartOperator runs the operator's tasks as threads of one process, with no scheduler or database.
func StartOperator(tb testing.TB, ns *cluster.Namespace, side compare.Side) (Runner, kubelet.Work) {
	tb.Helper()
	port := loopback.Port()
	spec := command(tb, "airflow-operator", tb.TempDir(), "python", source(tb, "pod_operator.py"), port, ns.Name)
	spec.Env = append(spec.Env, `AIRFLOW_CONN_KUBERNETES_DEFAULT={"conn_type": "kubernetes"}`)
	p := side.Start(tb, ns, stockRules, spec)
	awaitBoot(tb, p, func() bool { return strings.Contains(p.Log(), "taking runs") })
	return func(ctx context.Context, dag, run string) ([]Task, error) {
		return fetch[[]Task](ctx, http.MethodPost, "http://"+loopback.Host+":"+port+"/"+dag+"/"+run, "")
	}, sleepTask
}

func sleepTask(_ *corev1.Pod, sleep func(time.Duration) bool) int {
	if !sleep(taskTime) {
		return 1
	}
	return 0
}
