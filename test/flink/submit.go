package flink

import (
	"slices"
	"testing"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	appsclient "k8s.io/client-go/kubernetes/typed/apps/v1"

	"github.com/rmproxy/rmproxy/test/cluster"
	"github.com/rmproxy/rmproxy/test/jvm"
	"github.com/rmproxy/rmproxy/test/loopback"
	"github.com/rmproxy/rmproxy/test/process"
)

// ImageName is what Submit gives the pods as their image.
const ImageName = "flink"

// Submit has Flink's own kubernetes-session.sh class deploy a cluster, with these further
// options. In place of the Deployment's controllers, it then creates the JobManager's pod.
func Submit(tb testing.TB, ns *cluster.Namespace, workers int, options ...string) (*Session, *corev1.Pod) {
	tb.Helper()
	s := configure(tb, ns, workers)
	jvm.Submit(tb, process.Spec{
		Name: "flink-submitter",
		Dir:  s.dir,
		Env:  []string{"FLINK_CONF_DIR=" + s.dir},
		Args: slices.Concat(s.command(s.dir),
			[]string{"org.apache.flink.kubernetes.cli.KubernetesSessionCli", "-Dkubernetes.container.image.ref=" + ImageName}, options),
	}, ns)
	// An option may have changed the cluster's id.
	deployments, err := appsclient.NewForConfigOrDie(ns.Admin).Deployments(ns.Name).List(tb.Context(), metav1.ListOptions{})
	if err != nil || len(deployments.Items) != 1 {
		tb.Fatalf("want one Deployment, got %v, %v", deployments, err)
	}
	deployment := deployments.Items[0]
	pod := &corev1.Pod{ObjectMeta: deployment.Spec.Template.ObjectMeta, Spec: deployment.Spec.Template.Spec}
	pod.GenerateName = deployment.Name + "-"
	if pod, err = ns.Pods().Create(tb.Context(), pod, metav1.CreateOptions{}); err != nil {
		tb.Fatal(err)
	}
	return s, pod
}

// Image does the work of the Flink image's scripts for a JobManager, whose configuration is
// the one that the submitter has shipped. That has lost the addresses to bind to.
func (s *Session) Image(_ []string, env map[string]string, dir string) []string {
	env["FLINK_CONF_DIR"] = "/opt/flink/conf"
	return append(s.command(dir), "-Xmx512m", entrypoint, "-Djobmanager.bind-host="+loopback.Host, "-Drest.bind-address="+loopback.Host)
}
