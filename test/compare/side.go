package compare

import (
	"slices"
	"strings"
	"testing"
	"time"

	rbacv1 "k8s.io/api/rbac/v1"

	"github.com/rmproxy/rmproxy/test/cluster"
	"github.com/rmproxy/rmproxy/test/injected"
	"github.com/rmproxy/rmproxy/test/kubelet"
	"github.com/rmproxy/rmproxy/test/process"
	"github.com/rmproxy/rmproxy/test/rmproxy"
)

// A Side is how a manager reaches the API server.
type Side string

const (
	// Direct has no proxy, and the Role that the manager's own chart gives it.
	Direct Side = "direct"
	// StockRole is guarded, under that Role.
	StockRole Side = "stock-role"
	// OurRole is guarded, with the rights that deploy/roles/client.yaml adds.
	OurRole Side = "our-role"
)

// Sides are all of them, Direct first.
var Sides = []Side{Direct, StockRole, OurRole}

var ourRules = []rbacv1.PolicyRule{
	{APIGroups: []string{""}, Resources: []string{"pods"}, Verbs: []string{"create", "list", "watch", "patch"}},
	{APIGroups: []string{""}, Resources: []string{"events"}, Verbs: []string{"create", "list"}},
	{APIGroups: []string{""}, Resources: []string{"pods/log"}, Verbs: []string{"get"}},
}

// Rules are this side's, for a manager with these of its own.
func (s Side) Rules(stock []rbacv1.PolicyRule) []rbacv1.PolicyRule {
	if s == OurRole {
		return slices.Concat(stock, ourRules)
	}
	return stock
}

// Start runs a manager's command in a pod until the test ends, with an account that has these stock rules.
// A guarded pod has the label, and nothing more.
func (s Side) Start(tb testing.TB, ns *cluster.Namespace, stock []rbacv1.PolicyRule, command process.Spec) *process.Process {
	tb.Helper()
	pod := injected.Manager("chart")
	ns.NewAccount(tb, pod.Spec.ServiceAccountName, s.Rules(stock))
	if s != Direct {
		injected.StartWebhook(tb, ns)
		pod.Labels[injected.Label] = "true"
	}
	image := func(_ []string, env map[string]string, _ string) []string {
		for _, variable := range command.Env {
			name, value, _ := strings.Cut(variable, "=")
			env[name] = value
		}
		return command.Args
	}
	main := pod.Spec.Containers[0]
	running := kubelet.RunPod(tb, ns, ns.AddPod(tb, pod), injected.Images(tb, main.Image, image))
	p := running.Container(main.Name)
	tb.Cleanup(func() { // SIGKILL would leave its children behind
		if s != Direct && len((&rmproxy.Proxy{AdminURL: running.AdminURL}).Workloads(tb)) == 0 {
			tb.Errorf("%s: the manager has gone round its sidecar", s)
		}
		p.Terminate()
		_, _ = p.Wait(time.Minute)
	})
	return p
}
