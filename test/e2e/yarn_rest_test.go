package e2e

import (
	"fmt"
	"net/http"
	"strconv"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/rmproxy/rmproxy/test/await"
	"github.com/rmproxy/rmproxy/test/component"
	"github.com/rmproxy/rmproxy/test/jvm"
	"github.com/rmproxy/rmproxy/test/process"
	"github.com/rmproxy/rmproxy/test/yarn"
)

// restMaster registers, works for a moment and ends well.
const restMaster = `
import org.apache.hadoop.yarn.api.records.FinalApplicationStatus;
import org.apache.hadoop.yarn.client.api.AMRMClient;
import org.apache.hadoop.yarn.conf.YarnConfiguration;

public class BriefMaster {
  public static void main(String[] args) throws Exception {
    try (var client = AMRMClient.createAMRMClient()) {
      client.init(new YarnConfiguration());
      client.start();
      client.registerApplicationMaster("localhost", 0, "");
      Thread.sleep(1000);
      client.unregisterApplicationMaster(FinalApplicationStatus.SUCCEEDED, "", "");
    }
  }
}`

const restStrict = "limiter.max_wait = \"0s\"\nbreaker.failures = 2\n"

// TestYARNREST sends every request to the listener of the standby ResourceManager.
func TestYARNREST(t *testing.T) {
	cluster := startRESTCluster(t)
	t.Run("Failover", func(t *testing.T) { restFailover(t, cluster) })
	t.Run("Outage", func(t *testing.T) { restOutage(t, cluster) })
	t.Run("Duplicates", func(t *testing.T) { restDuplicates(t, cluster) })
	t.Run("Challenge", func(t *testing.T) { restChallenge(t, cluster) })
	t.Run("Services", func(t *testing.T) { restService(t, cluster) })
	t.Run("Invalid", func(t *testing.T) { restInvalid(t, cluster) })
	t.Run("NoneActive", func(t *testing.T) { restNoneActive(t, cluster) }) // last: it leaves both on standby
}

func restFailover(t *testing.T, cluster *yarn.Cluster) {
	t.Helper()
	direct := &restRig{t: t, url: cluster.ResourceManagers[1].WebURL}
	if to := direct.want(307, "POST", restApps+restUser, "{}").header.Get("Location"); !strings.HasPrefix(to, "http://localhost:") {
		t.Errorf("the standby redirects to %q, want a name that the proxy's configuration does not have", to)
	}

	rig := newRESTRig(t, cluster, "")
	submit := func() string {
		id := rig.newID()
		location := rig.want(202, "POST", restApps+restUser, restJSON(id, "failover", "sleep 600")).header.Get("Location")
		if want := rig.url + restApps + "/" + id; location != want {
			t.Errorf("Location is %s, want %s", location, want)
		}
		return id
	}
	wantRole := func(role string) {
		if info := rig.want(200, "GET", "/ws/v1/cluster/info"+restUser, "").body; !strings.Contains(info, `"haState":"`+role) {
			t.Errorf("the listener's own server is not %s: %s", role, info)
		}
	}
	before := submit()
	wantRole("STANDBY")
	cluster.Failover(t)
	wantRole("ACTIVE")
	for _, id := range []string{before, submit()} {
		if kill := rig.call("PUT", restApps+"/"+id+"/state"+restUser, `{"state":"KILLED"}`); kill.code/100 != 2 {
			t.Fatalf("the kill got %+v", kill)
		}
		if report := cluster.AwaitEnd(t, id, soon); report.State != "KILLED" {
			t.Errorf("the application is %+v", report)
		}
	}
	await.For(t, "the proxy to see both end", soon, func() bool { return rig.proxy.Workload(t).Starting == 0 })
	if got := rig.proxy.Workload(t); got.Admitted != 2 || got.Failed != 0 {
		t.Errorf("the workload is %+v, want 2 admitted and none failed", got)
	}
}

func restOutage(t *testing.T, cluster *yarn.Cluster) {
	t.Helper()
	jar, err := jvm.With(t, component.Hadoop).Compile("BriefMaster", restMaster)
	if err != nil {
		t.Fatal(err)
	}
	const name, broken = "nightly etl", "printenv PASSWORD 1>&2; exit 7"
	rig := newRESTRig(t, cluster, restStrict+`breaker.cooldown = "5s"`)
	rig.want(202, "POST", restApps+restUser, restJSON(rig.newID(), name, broken))
	rig.want(202, "POST", restApps+restUser, restXML(rig.newID(), name, "exit 7"))
	rig.awaitState("open")

	id := rig.newID()
	var refusal restReply
	for body, want := range map[string]string{restJSON(id, name, broken): `{"RemoteException":`, restXML(id, name, "true"): "<RemoteException>"} {
		refusal = rig.want(429, "POST", restApps+restUser, body)
		if !strings.Contains(refusal.body, want) || !strings.Contains(refusal.body, "yarn/nightly_etl") ||
			!strings.Contains(refusal.body, "exited with code 7") || refusal.header.Get("X-Rmproxy-Decision") != "cooling-down" {
			t.Errorf("the refusal is %+v", refusal)
		}
	}
	if text := rig.proxy.Log() + refusal.body; strings.Contains(text, "open-sesame") {
		t.Errorf("the environment has leaked: %s", text)
	}
	rig.want(404, "GET", restApps+"/"+id+restUser, "")

	seconds, _ := strconv.Atoi(refusal.header.Get("Retry-After"))
	time.Sleep(time.Duration(seconds) * time.Second)
	rig.want(202, "POST", restApps+restUser, restJSON(id, name, strings.Join(cluster.Java(".", jar), " ")+" BriefMaster"))
	rig.want(429, "POST", restApps+restUser, restJSON(rig.newID(), name, broken))
	if report := cluster.AwaitEnd(t, id, restPatience); report.FinalStatus != "SUCCEEDED" {
		t.Fatalf("the probe is %+v", report)
	}
	rig.awaitState("closed")
	awaitOutcomes(t, rig.proxy, soon, 1, 2)
}

func restDuplicates(t *testing.T, cluster *yarn.Cluster) {
	t.Helper()
	// The first submit takes the only token, so the duplicates meet while they wait for the next.
	rig := newRESTRig(t, cluster, "[limiter]\nburst = 1\nrate = 0.3")
	first, second := restJSON(rig.newID(), "twins", "exit 1"), restJSON(rig.newID(), "twins", "exit 1")
	rig.want(202, "POST", restApps+restUser, first)
	var callers sync.WaitGroup
	for range 5 {
		callers.Go(func() {
			if reply := rig.call("POST", restApps+restUser, second); reply.code != http.StatusAccepted {
				t.Errorf("a duplicate got %+v", reply)
			}
		})
	}
	callers.Wait()
	rig.want(202, "POST", restApps+restUser, first)
	awaitOutcomes(t, rig.proxy, soon, 0, 2)
	if got, apps := rig.proxy.Workload(t), cluster.Reports(t, "twins"); got.Admitted != 2 || got.Collapsed != 4 || len(apps) != 2 {
		t.Errorf("the workload is %+v with %d applications, want 2 admitted, 4 collapsed and 2", got, len(apps))
	}
}

// restChallenge meets the filter that SPNEGO goes through, with simple authentication behind it.
func restChallenge(t *testing.T, cluster *yarn.Cluster) {
	t.Helper()
	rig := newRESTRig(t, cluster, restStrict+`breaker.cooldown = "1m"`)
	cookie, _, _ := strings.Cut(rig.want(200, "GET", restApps+restUser, "").header.Get("Set-Cookie"), ";")
	submit := func(code int, cookies ...string) restReply {
		return rig.want(code, "POST", restApps, restJSON(rig.newID(), "challenged", "exit 1"), cookies...)
	}
	submit(202, cookie)
	submit(202, cookie)
	rig.awaitState("open") // the polls had nothing but the cookie
	if reply := submit(401); reply.header.Get("WWW-Authenticate") == "" {
		t.Errorf("there is no challenge in %+v", reply)
	}
	submit(429, cookie)
	if got := rig.proxy.Workload(t); got.Admitted != 2 || got.Refused != 1 {
		t.Errorf("the workload is %+v, want 2 admitted and 1 refused", got)
	}
}

func restService(t *testing.T, cluster *yarn.Cluster) {
	t.Helper()
	const service, workers = restServices + "/web" + restUser, restServices + "/web/components/worker" + restUser
	spec := func(javaOptions string) string {
		return fmt.Sprintf(`{"name":"web","version":"1","configuration":{"properties":{"yarn.service.am.java.opts":%q}},
			"components":[{"name":"worker","number_of_containers":1,"launch_command":"sleep 600","resource":{"cpus":1,"memory":"128"}}]}`,
			javaOptions)
	}
	rig := newRESTRig(t, cluster, restStrict+"breaker.cooldown = \"1m\"")

	rig.want(202, "POST", restServices+restUser, spec("-XX:+NoSuchOption"))
	awaitOutcomes(t, rig.proxy, soon, 0, 1)
	rig.want(200, "PUT", service, `{"state":"STARTED"}`)
	rig.awaitState("open")
	if refusal := rig.want(429, "PUT", service, `{"state":"STARTED"}`).body; !strings.HasPrefix(refusal, `{"diagnostics":"rmproxy:`) {
		t.Errorf("the refusal is %s", refusal)
	}
	rig.want(200, "DELETE", service, "")

	rig.proxy.Operate(t, "yarn/web", "reset")
	rig.want(202, "POST", restServices+restUser, spec("-Xmx256m"))
	rig.want(500, "POST", restServices+restUser, spec("-Xmx256m")) // the name is taken, which is no failure
	awaitOutcomes(t, rig.proxy, restPatience, 1, 2)
	id := ""
	for _, report := range cluster.Reports(t, "web") {
		if !report.Ended() {
			id = report.ID
		}
	}
	awaitWorkers := func(n int) {
		await.For(t, fmt.Sprint(n, " workers"), restPatience, func() bool { return cluster.Report(t, id).Running == 1+n })
	}
	rig.want(202, "PUT", service, `{"state":"FLEX","components":[{"name":"worker","number_of_containers":3}]}`)
	awaitWorkers(3)

	rig.proxy.Operate(t, "yarn/web", "pause")
	rig.want(429, "PUT", workers, `{"number_of_containers":4}`)
	rig.want(200, "PUT", workers, `{"number_of_containers":2}`)
	rig.want(202, "PUT", service, `{"state":"FLEX","components":[{"name":"worker","number_of_containers":-1}]}`)
	awaitWorkers(1)
	rig.want(200, "PUT", service, `{"state":"STOPPED"}`)
	cluster.AwaitEnd(t, id, restPatience)
}

func restInvalid(t *testing.T, cluster *yarn.Cluster) {
	t.Helper()
	rig := newRESTRig(t, cluster, restStrict)
	greedy := strings.NewReplacer(":512,", ":99999999,", ">512<", ">99999999<")
	for _, format := range []func(id, name, command string) string{restJSON, restXML} {
		rig.want(400, "POST", restApps+restUser, greedy.Replace(format(rig.newID(), "greedy", "true")))
	}
	wantOpened(t, rig.proxy, "it asks for more memory than the cluster's maximum")
}

func restNoneActive(t *testing.T, cluster *yarn.Cluster) {
	t.Helper()
	rig, dir := newRESTRig(t, cluster, ""), t.TempDir()
	body := restJSON(rig.newID(), "homeless", "true")
	if _, err := process.Run(process.Spec{Name: "rmadmin", Dir: dir, Env: cluster.Env(), Args: append(cluster.Java(dir),
		"org.apache.hadoop.yarn.client.cli.RMAdminCLI", "-transitionToStandby", cluster.Active().ID,
	)}, restPatience); err != nil {
		t.Fatal(err)
	}
	direct := &restRig{t: t, url: cluster.Active().WebURL}
	// A standby counts a browser's retries in the query, and in the end gives up with a 200.
	for retries, code := range map[string]int{"": 307, "&next.refresh.interval=9": 200} {
		direct.want(code, "POST", restApps+restUser+retries, body)
		rig.want(503, "POST", restApps+restUser+retries, body)
	}
}
