package e2e

import (
	"fmt"
	"net/http"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/rmproxy/rmproxy/test/await"
	"github.com/rmproxy/rmproxy/test/loopback"
	"github.com/rmproxy/rmproxy/test/rmproxy"
	"github.com/rmproxy/rmproxy/test/suite"
	"github.com/rmproxy/rmproxy/test/valkey"
)

const storePassword = "open sesame"

// awaitFleetRefusal creates pods until the shared bucket, which must be small, refuses one.
func awaitFleetRefusal(t *testing.T, r *rig) (refusal answer) {
	t.Helper()
	await.For(t, "a refusal for the fleet's limit", fleetTime, func() bool {
		refusal = r.create(t.Context(), workerPod(fmt.Sprint("pod-", time.Now().UnixNano())))
		return refusal.code == http.StatusTooManyRequests && strings.Contains(string(refusal.body), "the fleet's limit is reached")
	})
	wantRefusal(t, refusal, "rate-limited")
	return refusal
}

func awaitBucket(t *testing.T, r *rig, store *valkey.Server, key string) {
	t.Helper()
	await.For(t, "the key "+key, fleetTime, func() bool {
		r.create(t.Context(), workerPod(fmt.Sprint("pod-", time.Now().UnixNano())))
		return store.Client.Exists(t.Context(), key).Val() == 1
	})
}

func TestFleetReload(t *testing.T) {
	t.Parallel()
	store := valkey.Start(t, valkey.Options{})
	r, sidecar := newSidecarRig(t, "# no fleet")
	reloads := 0
	configure := func(keys string) {
		t.Helper()
		sidecar.Configure(t, fmt.Sprintf("limiter.max_wait = '0s'\nfleet = {url = %q, %s}", store.URL(), keys))
		reloads++
		awaitLogged(t, sidecar.Proxy, reloads, "configuration reloaded")
	}
	r.mustCreate(t, "alone")

	configure("rate = '1/h', burst = 2")
	refusal := awaitFleetRefusal(t, r)
	if retry, _ := strconv.Atoi(refusal.header.Get("Retry-After")); retry < 3400 || retry%3600 != 0 && retry%3600 < 3400 {
		t.Errorf("Retry-After = %d, want the time until a turn, which comes each hour", retry)
	}
	if n := sidecar.Metric(t, fmt.Sprintf(`rmproxy_fleet_refusals_total{workload="%s/job"}`, r.ns.Name)); n < 1 {
		t.Errorf("rmproxy_fleet_refusals_total = %v", n)
	}
	awaitFleetShared(t, sidecar.Proxy)
	if out := operate(t, 0, "status", "--admin="+sidecar.AdminURL); !strings.Contains(out, "the fleet default") {
		t.Errorf("status printed %s", out)
	}

	// The hours of debt at the old rate must not outlast it.
	configure("rate = 100")
	time.Sleep(time.Second)
	r.mustCreate(t, "raised")

	awaitFleetShared(t, sidecar.Proxy)
	waits := fmt.Sprintf(`rmproxy_wait_seconds_sum{workload="%s/job"}`, r.ns.Name)
	before := sidecar.Metric(t, waits)
	store.Freeze()
	r.create(t.Context(), workerPod("frozen"))
	t.Logf("measured: a frozen store held a create for %.0f ms", 1000*(sidecar.Metric(t, waits)-before))

	sidecar.Configure(t, "# no fleet")
	awaitLogged(t, sidecar.Proxy, reloads+1, "configuration reloaded")
	r.mustCreate(t, "alone-again")
	if strings.Contains(sidecar.Page(t, "/metrics"), fleetShared) {
		t.Error("the proxy is still in the fleet")
	}
}

func TestFleetPasswordAndTLS(t *testing.T) {
	t.Parallel()
	store := valkey.Start(t, valkey.Options{TLS: true, Password: "the admin's"})
	// These are the rights that docs/fleet.md gives.
	setPassword := func(password string) {
		t.Helper()
		rules := strings.Fields("reset on ~rate:rmproxy:* +eval +evalsha +time +get +set +select")
		if err := store.Client.ACLSetUser(t.Context(), "rmproxy", append(rules, ">"+password)...).Err(); err != nil {
			t.Fatal(err)
		}
	}
	setPassword(storePassword)
	passwordFile := suite.TempFile(t, storePassword+"\r\n")
	untrusting := fmt.Sprintf("limiter.max_wait = '0s'\n[fleet]\nurl = 'rediss://rmproxy@%s/3'\npassword_file = %q\nrate = '1/h'\nburst = 1\n",
		store.Address, passwordFile)
	trusting := untrusting + fmt.Sprintf("ca_file = %q\n", loopback.Cert(t).CertFile)

	r, sidecar := newSidecarRig(t, untrusting)
	awaitFleetCause(t, sidecar.Proxy, "certificate signed by unknown authority")
	r.mustCreate(t, "unverified")

	sidecar.Configure(t, trusting)
	shown := awaitFleetRefusal(t, r).String()
	if keyspace := store.Client.Info(t.Context(), "keyspace").Val(); !strings.Contains(keyspace, "db3:") {
		t.Errorf("the bucket is not in database 3: %s", keyspace)
	}

	setPassword("new sesame")
	if err := store.Client.ClientKillByFilter(t.Context(), "USER", "rmproxy").Err(); err != nil {
		t.Fatal(err)
	}
	awaitFleetCause(t, sidecar.Proxy, "WRONGPASS")
	shown += operate(t, 0, "status", "--json", "--admin="+sidecar.AdminURL) + sidecar.Page(t, "/page/view")
	suite.WriteFile(t, passwordFile, "new sesame")
	awaitFleetShared(t, sidecar.Proxy)

	shown += operate(t, 0, "check", "--config", suite.TempFile(t, trusting))
	shown += operate(t, 1, "check", "--config", suite.TempFile(t, "fleet.url = 'redis://:sesame@"+store.Address+"'"))
	if shown += sidecar.Log() + sidecar.Page(t, "/metrics"); strings.Contains(shown, "sesame") {
		t.Errorf("a password is shown:\n%s", shown)
	}
	if lines := strings.Count(sidecar.Log(), "\n"); lines != len(rmproxy.ParseLines(sidecar.Log())) {
		t.Errorf("the log has lines that are not JSON:\n%s", sidecar.Log())
	}
}

func TestFleetSentinelFailover(t *testing.T) {
	t.Parallel()
	const bucket = "rate:rmproxy:default:1"
	primary := valkey.Start(t, valkey.Options{TLS: true, Password: storePassword})
	replica := primary.Replica(t)
	frozen, sentinel := primary.Sentinel(t), primary.Sentinel(t)
	frozen.Freeze()
	// The two may have met, and one alone is no majority of two.
	if err := sentinel.Client.Do(t.Context(), "SENTINEL", "RESET", valkey.Master).Err(); err != nil {
		t.Fatal(err)
	}
	r := newRig(t, fmt.Sprintf("[fleet]\nurl = '%s?master_name=%s&addr=%s'\npassword_file = %q\nca_file = %q\nrate = 1\nburst = 5",
		frozen.URL(), valkey.Master, sentinel.Address,
		suite.TempFile(t, storePassword), loopback.Cert(t).CertFile))
	awaitBucket(t, r, primary, bucket)
	await.For(t, "the Sentinel to find the replica again", fleetTime, func() bool { return strings.Count(sentinel.Log(), "+slave ") > 1 })

	primary.Kill()
	began := time.Now()
	r.mustCreate(t, "in-between")
	await.For(t, "the failover", fleetTime, func() bool { return strings.Contains(sentinel.Log(), "+switch-master") })
	if err := replica.Client.Del(t.Context(), bucket).Err(); err != nil {
		t.Fatal(err)
	}
	awaitBucket(t, r, replica, bucket)
	t.Logf("measured: the limit was shared again %.1f s after the primary was killed", time.Since(began).Seconds())
	if !slices.ContainsFunc(r.proxy.Lines(), func(line rmproxy.Line) bool { return strings.Contains(line.Message, "answers again") }) {
		t.Errorf("the return is not logged:\n%s", r.proxy.Log())
	}
}

func TestFleetDoesNotTrustAReplica(t *testing.T) {
	t.Parallel()
	replica := valkey.Start(t, valkey.Options{}).Replica(t)
	r := newRig(t, fmt.Sprintf("fleet.url = %q", replica.URL()))
	awaitFleetCause(t, r.proxy.Proxy, "READONLY")
	r.mustCreate(t, "regardless")
}
