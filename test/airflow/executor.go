package airflow

import (
	"context"
	"crypto/rand"
	"encoding/json"
	"fmt"
	"net/http"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/rmproxy/rmproxy/test/cluster"
	"github.com/rmproxy/rmproxy/test/compare"
	"github.com/rmproxy/rmproxy/test/kubelet"
	"github.com/rmproxy/rmproxy/test/loopback"
	"github.com/rmproxy/rmproxy/test/process"
	"github.com/rmproxy/rmproxy/test/suite"
)

const pollEvery = 3 * time.Second

// migrated is an AIRFLOW_HOME whose SQLite database has the DAGs, so that no DAG processor need run.
var migrated suite.Shared[string]

type executor struct {
	tb        testing.TB
	url       string // of Airflow's API server
	token     string
	scheduler *process.Process
}

type session struct {
	Token string `json:"access_token"`
}

type taskInstances struct {
	All []taskInstance `json:"task_instances"`
}

type taskInstance struct {
	ID      string    `json:"task_id"`
	State   string    `json:"state"`
	DueAt   time.Time `json:"scheduled_when"` // it is queued only once a slot is free
	EndedAt time.Time `json:"end_date"`
}

// StartExecutor runs a scheduler with KubernetesExecutor on its default settings, and Airflow's API server.
func StartExecutor(tb testing.TB, ns *cluster.Namespace, side compare.Side) (Runner, kubelet.Work) {
	tb.Helper()
	home, port := newHome(tb), loopback.Port()
	e := &executor{tb: tb, url: "http://" + loopback.Host + ":" + port}
	settings := []string{
		"AIRFLOW__CORE__EXECUTOR=KubernetesExecutor",
		"AIRFLOW__CORE__SIMPLE_AUTH_MANAGER_ALL_ADMINS=True",
		"AIRFLOW__API__BASE_URL=" + e.url,
		"AIRFLOW__API_AUTH__JWT_SECRET=" + rand.Text() + rand.Text() + rand.Text(),
		"AIRFLOW__KUBERNETES_EXECUTOR__NAMESPACE=" + ns.Name,
		"AIRFLOW__KUBERNETES_EXECUTOR__POD_TEMPLATE_FILE=" + source(tb, "pod_template.yaml"),
	}
	airflow := func(args ...string) process.Spec {
		spec := command(tb, "airflow-"+args[0], home, slices.Concat([]string{"airflow"}, args)...)
		spec.Env = append(spec.Env, settings...)
		return spec
	}
	server := process.StartFor(tb, airflow("api-server", "--host", loopback.Host, "--port", port, "--workers", "1"))
	e.scheduler = side.Start(tb, ns, stockRules, airflow("scheduler", "--skip-serve-logs"))
	awaitBoot(tb, server, func() bool {
		admin, err := fetch[session](tb.Context(), http.MethodGet, e.url+"/auth/token", "")
		e.token = admin.Token
		return err == nil
	})
	awaitBoot(tb, server, func() bool { // its first call builds all its routes, which takes seconds
		_, _, err := call(tb.Context(), http.MethodGet, e.url+"/execution/health", "", "")
		return err == nil
	})
	awaitBoot(tb, e.scheduler, func() bool { return strings.Contains(e.scheduler.Log(), "my watch begins") })
	return e.run, e.work
}

func newHome(tb testing.TB) string {
	tb.Helper()
	home := tb.TempDir()
	if err := os.CopyFS(home, os.DirFS(migrated.Get(tb, func() (string, error) {
		dir, err := suite.Dir("airflow-home")
		for _, args := range [][]string{{"airflow", "db", "migrate"}, {"airflow", "dags", "reserialize"}} {
			if err == nil {
				_, err = process.Run(command(tb, "airflow-setup", dir, args...), bootTime)
			}
		}
		if err == nil {
			err = os.Remove(filepath.Join(dir, "airflow.cfg")) // it names the original's database
		}
		return dir, err
	}))); err != nil {
		tb.Fatal(err)
	}
	return home
}

func (e *executor) run(ctx context.Context, dag, run string) ([]Task, error) {
	runs := e.url + "/api/v2/dags/" + dag + "/dagRuns"
	if _, _, err := call(ctx, http.MethodPost, runs, e.token, fmt.Sprintf(`{"dag_run_id": %q, "logical_date": null}`, run)); err != nil {
		return nil, err
	}
	for {
		time.Sleep(pollEvery)
		instances, err := fetch[taskInstances](ctx, http.MethodGet, runs+"/"+run+"/taskInstances", e.token)
		if err != nil {
			return nil, err
		}
		if slices.ContainsFunc(instances.All, func(ti taskInstance) bool { return ti.State != "success" && ti.State != "failed" }) {
			continue
		}
		var tasks []Task
		for _, ti := range instances.All {
			tasks = append(tasks, Task{Name: ti.ID, Failed: ti.State == "failed", Took: ti.EndedAt.Sub(ti.DueAt), Log: e.logOf(dag + "." + ti.ID + ".")})
		}
		return tasks, nil
	}
}

func (e *executor) logOf(task string) string {
	lines := slices.Collect(strings.Lines(e.scheduler.Log()))
	return strings.Join(slices.DeleteFunc(lines, func(line string) bool { return !strings.Contains(line, task) }), "")
}

// work stands in for Airflow's task runner. With the token in the pod's arguments it tells the real
// Execution API that the task runs, and then that it has succeeded. Like the real one it exits with
// an error if the task has ended, or runs in another pod.
func (e *executor) work(pod *corev1.Pod, sleep func(time.Duration) bool) int {
	var workload struct {
		Token string
		TI    struct{ ID string }
	}
	args := pod.Spec.Containers[0].Args
	if err := json.Unmarshal([]byte(args[len(args)-1]), &workload); err != nil {
		e.tb.Errorf("the arguments of %s: %v", pod.Name, err)
		return 1
	}
	ctx, url := e.tb.Context(), e.url+"/execution/task-instances/"+workload.TI.ID
	now := func() string { return time.Now().Format(time.RFC3339Nano) }
	header, _, err := call(ctx, http.MethodPatch, url+"/run", workload.Token,
		fmt.Sprintf(`{"state": "running", "hostname": %q, "unixname": "airflow", "pid": 1, "start_date": %q}`, pod.Name, now()))
	if err == nil {
		if !sleep(taskTime) {
			return 1
		}
		_, _, err = call(ctx, http.MethodPatch, url+"/state", header.Get("Refreshed-API-Token"), fmt.Sprintf(`{"state": "success", "end_date": %q}`, now()))
	}
	if err == nil {
		return 0
	}
	if ctx.Err() == nil && !strings.Contains(err.Error(), "409 Conflict") {
		e.tb.Errorf("the task of %s: %v", pod.Name, err)
	}
	return 1
}
