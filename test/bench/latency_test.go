package bench

import (
	"bytes"
	"fmt"
	"io"
	"math/rand/v2"
	"net/http"
	"testing"
	"time"

	"github.com/rmproxy/rmproxy/test/cluster"
	"github.com/rmproxy/rmproxy/test/loopback"
)

// createPause keeps what one create sets off, such as a watch's event, out of the next one's time.
const createPause = 2 * time.Millisecond

// addedLatency is the most that rmproxy may add, as a multiple of what bare Go adds.
const addedLatency = 1.25

// TestLatency sends one create at a time to a real API server, by each way in turn.
func TestLatency(t *testing.T) {
	ns, forms := cluster.NewNamespace(t), newForms(t)
	sidecar := startSidecar(t, ns.URL, ns.Token, unlimited)
	// What the second direct way seems to add is the method's noise.
	ways := []*peer{
		direct(ns.URL), {name: "direct again", url: ns.URL}, startNginx(t, ns.URL, outOfReach),
		startStateless(t, ns.URL, ns.Token).peer, startBare(t, ns.URL), sidecar.peer,
	}
	client := &http.Client{
		Transport: &http.Transport{TLSClientConfig: loopback.Cert(t).ClientTLS(), ForceAttemptHTTP2: true},
		Timeout:   answerTimeout,
	}
	pods, order := 0, rand.New(rand.NewPCG(1, 1))
	round := func(length time.Duration) [][]time.Duration {
		times := make([][]time.Duration, len(ways))
		for began := time.Now(); time.Since(began) < length; {
			for _, i := range order.Perm(len(ways)) {
				pods++
				times[i] = append(times[i], timeCreate(t, client, ways[i], ns, forms.create.appendTo(nil, newPodID(pods))))
				time.Sleep(createPause)
			}
		}
		return times
	}
	round(*roundLength) // to warm up
	all := make([][][]time.Duration, *rounds)
	for i := range all {
		all[i] = round(10 * *roundLength)
	}
	if got, want := sidecar.total(t).Admitted, pods/len(ways); got != want {
		t.Errorf("%d creates were admitted, want %d", got, want)
	}

	// A way is compared with the direct one of its own round.
	at := func(way int, share float64) time.Duration {
		return medianOf(all, func(times [][]time.Duration) time.Duration { return quantile(times[way], share) })
	}
	added := func(way int, share float64) time.Duration {
		return medianOf(all, func(times [][]time.Duration) time.Duration {
			return quantile(times[way], share) - quantile(times[0], share)
		})
	}
	details := table{
		title:   fmt.Sprintf("A create on the real API server, %d times by each way", pods/len(ways)),
		columns: []string{"Way", "Median", "Added", "p99", "Added"},
	}
	for i, way := range ways {
		details.add(way.name, inMilliseconds(at(i, 0.5)), inMilliseconds(added(i, 0.5)), inMilliseconds(at(i, 0.99)), inMilliseconds(added(i, 0.99)))
	}
	results.detail(details)

	bare, ours := added(len(ways)-2, 0.5), added(len(ways)-1, 0.5)
	results.judge(t, "Latency added to a create: median", fmt.Sprintf("%s: %.2f x what bare Go adds", inMilliseconds(ours), float64(ours)/float64(bare)),
		fmt.Sprintf("at most %v x", addedLatency), float64(ours) <= addedLatency*float64(bare))
}

func timeCreate(t *testing.T, client *http.Client, way *peer, ns *cluster.Namespace, pod []byte) time.Duration {
	t.Helper()
	request, err := http.NewRequestWithContext(t.Context(), http.MethodPost, way.url+"/api/v1/namespaces/"+ns.Name+"/pods", bytes.NewReader(pod))
	if err != nil {
		t.Fatal(err)
	}
	request.Header = http.Header{"Authorization": {"Bearer " + ns.Token}, "Content-Type": {"application/json"}}
	began := time.Now()
	response, err := client.Do(request)
	if err != nil {
		t.Fatal(err)
	}
	defer response.Body.Close()
	body, err := io.ReadAll(response.Body)
	took := time.Since(began)
	if err != nil || response.StatusCode != http.StatusCreated {
		t.Fatalf("%s: %s %.300s: %v", way.name, response.Status, body, err)
	}
	return took
}
