package e2e

import (
	"encoding/json"
	"fmt"
	"net/http"
	"regexp"
	"slices"
	"strings"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/rmproxy/rmproxy/test/await"
	"github.com/rmproxy/rmproxy/test/browser"
	"github.com/rmproxy/rmproxy/test/cluster"
	"github.com/rmproxy/rmproxy/test/incluster"
	"github.com/rmproxy/rmproxy/test/injected"
	"github.com/rmproxy/rmproxy/test/kubelet"
	"github.com/rmproxy/rmproxy/test/loopback"
	"github.com/rmproxy/rmproxy/test/process"
	"github.com/rmproxy/rmproxy/test/prometheus"
	"github.com/rmproxy/rmproxy/test/rmproxy"
)

func TestOneViewGoesByTheUsersRights(t *testing.T) {
	ns := cluster.NewNamespace(t)
	webhook, host := injected.StartWebhook(t, ns), kubelet.StartHost(t, ns)
	pod := kubelet.RunPod(t, ns, createManager(t, ns, "manager"), injected.Images(t, "manager", incluster.Image))
	host.Place(t, ns, "manager", pod.AdminURL)
	sidecar, job := sidecarOf(pod), ns.Name+"/workers"
	await.For(t, "the manager's first create", time.Minute, func() bool { return len(sidecar.Workloads(t)) == 1 })
	onCall, viewer := newOnCall(t, ns), newPerson(t, ns, "viewer", listPods)
	// A Role with only this verb rules out WebSocket, whose handshake is a GET.
	owner := newPerson(t, ns, "owner", listPods, portForward("create"))

	onCall.want(t, job+` +manager +closed`, 0, "status", "--all-namespaces")
	owner.want(t, `With -n NAMESPACE`, 1, "status", "-A")
	viewer.want(t, ns.Name+`/manager: .*cannot create resource "pods/portforward"`, 1, "status", "-n", ns.Name)
	viewer.want(t, `cannot create resource "pods/portforward"`, 1, "pause", job)
	onCall.want(t, `no workload is named "`+ns.Name+`/other"`, 1, "pause", "-A", ns.Name+"/other")
	if state := sidecar.Workload(t).State; state != "closed" {
		t.Errorf("state = %s after a pause without the right", state)
	}
	owner.want(t, job+` is paused at pod `+ns.Name+`/manager`, 0, "pause", job)
	onCall.want(t, `is paused`, 0, "reset", "-A", job)
	owner.want(t, `(?s)State: +paused\nHeld since: +\d{4}-`, 0, "status", job)
	onCall.want(t, `is closed`, 0, "resume", "-A", job)

	received := host.Received()
	if !strings.Contains(received, "workers/resume HTTP/1.1") {
		t.Errorf("the kubelet saw no order pass:\n%s", received)
	}
	if strings.Contains(received, onCall.token) || strings.Contains(received, owner.token) || strings.Contains(received, "Authorization") {
		t.Error("a user's credentials went beyond the API server")
	}

	createManager(t, ns, "on-host", func(p *corev1.Pod) { p.Spec.HostNetwork = true })
	webhook.Stop(t)
	createManager(t, ns, "missed")
	createManager(t, ns, "unwilling", func(p *corev1.Pod) { p.Labels[injected.Label] = "No" })
	createManager(t, ns, "task", func(p *corev1.Pod) { p.Labels["dag_id"] = "nightly" })
	gateway := startRig(t, ns, rmproxy.Kubernetes{Upstream: ns.URL, Token: ns.Token})
	gateway.mustCreate(t, "through-the-gateway")
	host.Place(t, ns, createManager(t, ns, "gateway", func(p *corev1.Pod) {
		p.Labels = map[string]string{"app.kubernetes.io/name": "rmproxy", "app.kubernetes.io/component": "gateway"}
		p.Spec.Containers[0].Ports = []corev1.ContainerPort{{Name: "rmproxy-admin", ContainerPort: 7471}}
	}).Name, gateway.proxy.AdminURL)
	sidecar.Stop(t)
	owner.want(t, `(?s)/job +gateway +closed.*Unguarded: 2 labeled pods.*/missed: the webhook was not reached.*/on-host: no sidecar: it uses the host's network`+
		`.*Not read: 1 pod.*/manager: error forwarding[^\n]*connection refused`, 0, "status", "-n", ns.Name)
}

func TestOneViewOfFiftyJobs(t *testing.T) {
	long(t)
	var teams []team
	var namespaces []*cluster.Namespace
	for range 5 {
		teams = append(teams, newTeam(t))
		namespaces = append(namespaces, teams[len(teams)-1].ns)
	}
	host, onCall := kubelet.StartHost(t, namespaces[0]), newOnCall(t, namespaces...)
	var jobs []guardedJob
	for i := range 50 {
		jobs = append(jobs, teams[i/10].startJob(t, host, fmt.Sprintf("job-%02d", i)))
	}
	held := map[int]struct{ image, cause string }{
		7: {missingImage, `Image\w*Pull.*` + missingImage}, 23: {crashingImage, `exited with code 1.*\n +> Caused by: .*no such bucket`}, 49: {"worker:1", `exceeded quota`},
	}
	for i, job := range jobs {
		if _, ok := held[i]; !ok {
			job.ask(t, "worker:1", "")
		}
	}
	teams[4].fillQuota(t)
	for i, fault := range held {
		jobs[i].ask(t, fault.image, "")
		jobs[i].awaitHeld(t)
	}
	await.For(t, "the crashed worker's log", soon, func() bool { return causeShown(t, jobs[23].rig).LogTail != "" })

	var took []time.Duration
	for range 5 {
		began := time.Now()
		out := onCall.want(t, `Held back: 3 of 50 workloads, from 50 pods`, 0, "status", "--all-namespaces")
		took = append(took, time.Since(began).Round(time.Millisecond))
		_, tally, _ := strings.Cut(out, "Held back:")
		for i, fault := range held {
			if !regexp.MustCompile(jobs[i].name + `: .*` + fault.cause).MatchString(tally) {
				t.Fatalf("the tally lacks %s with %s:\n%s", jobs[i].name, fault.cause, out)
			}
		}
		if len(took) == 1 {
			t.Log(out)
		}
	}
	if t.Logf("measured: one command named 3 held jobs among 50 in %v", took); slices.Max(took) >= 5*time.Second {
		t.Error("want under 5 s each time")
	}
}

func TestOneViewPageGroupsJobs(t *testing.T) {
	long(t)
	ads, search, ml := newTeam(t), newTeam(t), newTeam(t)
	host, onCall := kubelet.StartHost(t, ads.ns), newOnCall(t, ads.ns, search.ns, ml.ns)
	bad := ads.node.Nodes[0]
	ads.node.SetNodeFault(bad, kubelet.Reject)
	jobs := map[string]guardedJob{}
	for app, m := range map[string]team{"bids": ads, "clicks": ads, "etl": ads, "index": search, "crawl": search, "train": ml, "tune": ml} {
		jobs[app] = m.startJob(t, host, app)
	}
	createManager(t, search.ns, "legacy", func(p *corev1.Pod) { p.Spec.HostNetwork = true })
	ml.fillQuota(t)
	search.startJob(t, host, "suggest").ask(t, "worker:1", "")
	faults := map[string]struct{ image, node string }{
		"bids": {"bids:1", bad}, "clicks": {"clicks:1", bad}, "etl": {missingImage, ads.node.Nodes[1]}, "index": {missingImage, ""},
		"train": {"train:1", ""}, "tune": {"tune:1", ""}, "crawl": {crashingImage, ""},
	}
	for app, fault := range faults {
		jobs[app].ask(t, fault.image, fault.node)
	}
	for app := range faults {
		jobs[app].awaitHeld(t)
	}

	type group struct {
		Kind, Name string
		Workloads  []string
	}
	var survey struct{ Groups []group }
	if err := json.Unmarshal([]byte(onCall.want(t, "", 0, "status", "-A", "--json")), &survey); err != nil {
		t.Fatal(err)
	}
	names := func(a, b string) []string { return slices.Sorted(slices.Values([]string{jobs[a].name, jobs[b].name})) }
	groups := []group{{"image", missingImage, names("etl", "index")}, {"node", bad, names("bids", "clicks")}, {"quota", ml.ns.Name + "/pods", names("train", "tune")}}
	if fmt.Sprint(survey.Groups) != fmt.Sprint(groups) {
		t.Errorf("groups = %v, want %v", survey.Groups, groups)
	}

	server := process.StartFor(t, process.Spec{Name: "one-view", Dir: t.TempDir(), Args: []string{rmproxy.Binary(t), "status", "-A", "--serve", onCall.kubeconfig}})
	address := regexp.MustCompile(`(http://127.0.0.1:\d+/)\w+/\n`)
	await.For(t, "the page's address", soon, func() bool { return address.MatchString(server.Log()) })
	printed := address.FindStringSubmatch(server.Log())
	if code, body := loopback.Get(t, printed[1]+"page/view"); code != http.StatusForbidden {
		t.Errorf("without the secret the page answers %d %s", code, body)
	}
	tab := browser.Start(t)
	tab.Resize(1100, 700)
	tab.Open(strings.TrimSpace(printed[0]))
	tab.Await("7 of 8 workloads are held back")
	tab.Await("Unguarded: ")
	for _, g := range groups {
		tab.Await(fmt.Sprintf("The same %s for 2 workloads: %s", g.Kind, g.Name))
	}
	tab.Await("At fault is probably the quota " + ml.ns.Name + "/pods")
	tab.Await("Last lines of pod crawl-")
	tab.Want(`document.querySelector(".tail").innerText.includes("<b>no such bucket</b>")`, "true")
	tab.Want(`(({scrollTop, scrollHeight, clientHeight}) => scrollTop === 0 && scrollHeight > clientHeight)(document.querySelector(".tail"))`, "true")
	tab.Picture("one-view")

	tab.Click(`.group [data-key="` + jobs["index"].name + `"]`)
	tab.Await("Began to cool down")
	tab.Press(`[data-action=pause]`)
	tab.Await("Paused by an operator")
	tab.Picture("one-view-job")
	if got := jobs["index"].proxy.Workload(t).State + " " + jobs["etl"].proxy.Workload(t).State; got != "paused open" {
		t.Errorf("the job and its neighbor are %s", got)
	}
	jobs["index"].proxy.Operate(t, jobs["index"].name, "resume")
	tab.Await("Next probe in")

	server.Terminate()
	if code, err := server.Wait(soon); code != 0 || err != nil {
		t.Errorf("after SIGTERM: code %d, %v", code, err)
	}
	tab.Await("The cluster cannot be read")
}

func TestOneViewAlert(t *testing.T) {
	long(t)
	ns := cluster.NewNamespace(t)
	webhook := injected.StartWebhook(t, ns)
	const alert = `ALERTS{alertname="RmproxyPodsUnguarded",alertstate="firing"}`
	// The first miss may begin the API server's series. The second finds one that was there before Prometheus.
	for _, name := range []string{"first", "second"} {
		t.Run(name, func(t *testing.T) {
			server := prometheus.StartOnAPIServer(t, ns.URL, ns.Admin.BearerToken, "../../deploy/prometheus/alerts.yaml")
			await.For(t, "a scrape", time.Minute, func() bool { return server.Count(t, "up == 1") > 0 })
			time.Sleep(3 * time.Second) // for the rules to be evaluated
			if server.Count(t, alert) > 0 {
				t.Error("the alert fires before any pod is missed")
			}
			webhook.Stop(t)
			if injected.Count(createManager(t, ns, name)) != 0 {
				t.Fatal("the pod has a sidecar")
			}
			await.For(t, "the alert", time.Minute, func() bool { return server.Count(t, alert) == 1 })
		})
	}
}
