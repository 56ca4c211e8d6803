package e2e

import (
	"context"
	"fmt"
	"regexp"
	"slices"
	"strings"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	rbacv1 "k8s.io/api/rbac/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	coreclient "k8s.io/client-go/kubernetes/typed/core/v1"
	rbacclient "k8s.io/client-go/kubernetes/typed/rbac/v1"
	"k8s.io/client-go/rest"

	"github.com/rmproxy/rmproxy/test/await"
	"github.com/rmproxy/rmproxy/test/cluster"
	"github.com/rmproxy/rmproxy/test/injected"
	"github.com/rmproxy/rmproxy/test/kubelet"
	"github.com/rmproxy/rmproxy/test/loopback"
	"github.com/rmproxy/rmproxy/test/rmproxy"
	"github.com/rmproxy/rmproxy/test/suite"
)

var listPods = rbacv1.PolicyRule{APIGroups: []string{""}, Resources: []string{"pods"}, Verbs: []string{"list"}}

func portForward(verbs ...string) rbacv1.PolicyRule {
	return rbacv1.PolicyRule{APIGroups: []string{""}, Resources: []string{"pods/portforward"}, Verbs: verbs}
}

// A person is an account with a kubeconfig.
type person struct{ token, kubeconfig string }

func newPerson(t *testing.T, ns *cluster.Namespace, name string, rules ...rbacv1.PolicyRule) person {
	t.Helper()
	token := ns.NewAccount(t, name, rules)
	return person{token, "--kubeconfig=" + suite.TempFile(t, loopback.Kubeconfig(t, ns.URL, "token", token))}
}

// newOnCall may list pods everywhere, and port-forward only in these namespaces, since other tests have proxies too.
func newOnCall(t *testing.T, namespaces ...*cluster.Namespace) person {
	t.Helper()
	home := namespaces[0]
	p, rbac, meta := newPerson(t, home, "on-call", listPods), rbacclient.NewForConfigOrDie(home.Admin), metav1.ObjectMeta{Name: home.Name}
	subjects := []rbacv1.Subject{{Kind: rbacv1.ServiceAccountKind, Namespace: home.Name, Name: "on-call"}}
	check := func(_ metav1.Object, err error) {
		if err != nil {
			t.Fatal(err)
		}
	}
	for _, ns := range namespaces {
		check(rbac.Roles(ns.Name).Create(t.Context(), &rbacv1.Role{ObjectMeta: meta, Rules: []rbacv1.PolicyRule{portForward("get", "create")}}, metav1.CreateOptions{}))
		check(rbac.RoleBindings(ns.Name).Create(t.Context(),
			&rbacv1.RoleBinding{ObjectMeta: meta, Subjects: subjects, RoleRef: rbacv1.RoleRef{Kind: "Role", Name: meta.Name}}, metav1.CreateOptions{}))
	}
	check(rbac.ClusterRoles().Create(t.Context(), &rbacv1.ClusterRole{ObjectMeta: meta, Rules: []rbacv1.PolicyRule{listPods}}, metav1.CreateOptions{}))
	check(rbac.ClusterRoleBindings().Create(t.Context(),
		&rbacv1.ClusterRoleBinding{ObjectMeta: meta, Subjects: subjects, RoleRef: rbacv1.RoleRef{Kind: "ClusterRole", Name: meta.Name}}, metav1.CreateOptions{}))
	t.Cleanup(func() {
		ctx := context.WithoutCancel(t.Context())
		check(nil, rbac.ClusterRoleBindings().Delete(ctx, meta.Name, metav1.DeleteOptions{}))
		check(nil, rbac.ClusterRoles().Delete(ctx, meta.Name, metav1.DeleteOptions{}))
	})
	config := rest.CopyConfig(home.Admin)
	config.BearerToken = p.token
	await.For(t, "the ClusterRole to apply", soon, func() bool {
		_, err := coreclient.NewForConfigOrDie(config).Pods("").List(t.Context(), metav1.ListOptions{Limit: 1})
		return err == nil
	})
	return p
}

// want runs a command as this person, and returns its output, which must match.
func (p person) want(t *testing.T, pattern string, code int, args ...string) string {
	t.Helper()
	out := operate(t, code, slices.Concat(args, []string{p.kubeconfig})...)
	if !regexp.MustCompile(pattern).MatchString(out) {
		t.Errorf("rmproxy %s printed\n%s\nwant a match of %s", strings.Join(args, " "), out, pattern)
	}
	return out
}

// A team is a namespace with the webhook, and two nodes whose faults go by a worker's image.
type team struct {
	ns   *cluster.Namespace
	node *kubelet.Kubelet
	// token is the proxies', which may read logs.
	token string
}

const missingImage, crashingImage = "registry.invalid/etl:typo", "registry.invalid/ranker:7"

func newTeam(t *testing.T) team {
	t.Helper()
	ns := cluster.NewNamespace(t)
	injected.StartWebhook(t, ns)
	node := kubelet.StartPool(t, ns, kubelet.Pool{Nodes: 2}, kubelet.None)
	node.SetFaultByPod(func(pod *corev1.Pod) kubelet.Fault {
		switch pod.Spec.Containers[0].Image {
		case missingImage:
			return kubelet.MissingImage
		case crashingImage:
			return kubelet.Crash
		default:
			return kubelet.None
		}
	})
	node.ServeLogs(t, ns, func(string) string {
		return "java.io.IOException: cannot restore\n" + strings.Repeat("\tat Restore.run\n", 20) + "Caused by: S3Exception: <b>no such bucket</b>\n\t... 20 more\n"
	})
	return team{ns, node, ns.NewAccount(t, "proxy", inspectingRules)}
}

func createManager(t *testing.T, ns *cluster.Namespace, name string, edits ...func(*corev1.Pod)) *corev1.Pod {
	t.Helper()
	pod := injected.Manager("manager")
	pod.Name, pod.Labels[injected.Label] = name, "true"
	for _, edit := range edits {
		edit(pod)
	}
	created, err := ns.Pods().Create(t.Context(), pod, metav1.CreateOptions{})
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { // or every later -A would find it
		if err := ns.Pods().Delete(context.WithoutCancel(t.Context()), name, *metav1.NewDeleteOptions(0)); err != nil {
			t.Error(err)
		}
	})
	return created
}

// A guardedJob is a pod that the webhook has injected, with a proxy process of its own behind its admin port.
type guardedJob struct {
	*rig
	app, name string
}

// startJob holds a job for 10 minutes once it fails, so that it is not probed while the test looks.
func (m team) startJob(t *testing.T, host *kubelet.Host, app string) guardedJob {
	t.Helper()
	const config = `breaker = { failures = 2, cooldown = "10m", max_cooldown = "10m", hold = false }`
	r := startRig(t, m.ns, rmproxy.Kubernetes{Upstream: m.ns.URL, Token: m.token, Config: config})
	host.Place(t, m.ns, createManager(t, m.ns, app+"-manager").Name, r.proxy.AdminURL)
	return guardedJob{r, app, m.ns.Name + "/" + app}
}

// ask creates two workers, on the given node if that is not "".
func (j guardedJob) ask(t *testing.T, image, node string) {
	t.Helper()
	for i := range 2 {
		pod := workerPod(fmt.Sprint(j.app, "-", i))
		pod.Labels["app"], pod.Spec.Containers[0].Image, pod.Spec.NodeName = j.app, image, node
		j.create(t.Context(), pod)
	}
}

func (j guardedJob) awaitHeld(t *testing.T) {
	t.Helper()
	await.For(t, j.name+" to be held", time.Minute, func() bool { return j.proxy.Workload(t).State == "open" })
}

func (m team) fillQuota(t *testing.T) {
	t.Helper()
	m.ns.LimitPods(t, 0)
	await.For(t, "the quota to apply", soon, func() bool {
		err := dryRun(t, m.ns)
		return err != nil && strings.Contains(err.Error(), "exceeded quota")
	})
}
