package bench

import (
	"bytes"
	"fmt"
	"io"
	"math"
	"net/http"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"k8s.io/apimachinery/pkg/runtime"

	"github.com/rmproxy/rmproxy/internal/front/kube/access"
	"github.com/rmproxy/rmproxy/internal/front/kube/podwatch"
	"github.com/rmproxy/rmproxy/test/await"
)

// releases is a hundred times the default rate, so that 10,000 pods take seconds.
var releases = limit{rate: 1000, burst: 100}

// rateTolerance is how far from the bucket's rate the releases may be.
const rateTolerance = 0.05

// A release is the emptying of one lot.
type release struct {
	rate       float64       // after the burst
	cost       time.Duration // processor time for one pod
	peakMemory float64
}

// TestParked parks the pods of a paused workload, and resumes it.
func TestParked(t *testing.T) {
	sizes := []int{few, many}
	samples := interleave(sizes, func(n int) release { return parkAndRelease(t, n) })

	details := table{title: "Releasing parked pods", columns: []string{"Pods", "Released a second", "Processor time for each", "Peak memory"}}
	medians := each(samples, func(rounds []release) release {
		return release{
			rate:       medianOf(rounds, func(r release) float64 { return r.rate }),
			cost:       medianOf(rounds, func(r release) time.Duration { return r.cost }),
			peakMemory: medianOf(rounds, func(r release) float64 { return r.peakMemory }),
		}
	})
	for i, r := range medians {
		details.add(fmt.Sprint(sizes[i]), fmt.Sprintf("%.0f", r.rate), inMicroseconds(r.cost), inMiB(r.peakMemory))
	}
	results.detail(details)

	const measure = "10,000 parked pods: "
	large, dearer := medians[1], float64(medians[1].cost)/float64(medians[0].cost)
	results.judge(t, measure+"released", fmt.Sprintf("%.0f a second", large.rate),
		fmt.Sprintf("the bucket's %d, within %.0f%%", releases.rate, 100*rateTolerance), math.Abs(large.rate/float64(releases.rate)-1) <= rateTolerance)
	results.judge(t, measure+"processor time for each, against 1,000", fmt.Sprintf("%.2f x", dearer), fmt.Sprintf("flat: at most %v x", slack), dearer <= slack)
	results.judgeMemory(t, measure+"peak memory", large.peakMemory, followingMemoryMiB)
}

func parkAndRelease(t *testing.T, n int) release {
	t.Helper()
	forms := newForms(t)
	g := &gatekeeper{upstream: newUpstream(forms, forms.added, forms.running), lifted: map[podID]bool{}}
	s := startSidecar(t, serveTLS(t, g), token, fmt.Sprintf("%smax_queue = %d\n", releases.config(), many))
	defer s.Kill()
	var pods atomic.Int64
	create := func(upTo int, answer form) {
		forms.created = answer
		load{forms, podsPath, func() (podID, bool) {
			pod := int(pods.Add(1))
			return newPodID(pod), pod <= upTo
		}}.run(t, s.peer)
		pods.Store(int64(upTo))
	}

	create(1, forms.created) // only a known workload can be paused
	workload := s.admin.Workload(t).Name
	s.admin.Operate(t, workload, "pause")
	create(1+n, forms.parked)
	if got, lifted := s.admin.Workload(t).Parked, len(g.liftTimes()); got != n || lifted != 0 {
		t.Fatalf("%d pods are parked and %d released, want %d and none", got, lifted, n)
	}

	before := s.usage(t)
	s.admin.Operate(t, workload, "resume")
	await.For(t, "all gates to be lifted", 2*time.Minute, func() bool { return len(g.liftTimes()) >= n })
	await.For(t, "all pods to be seen running", time.Minute, func() bool { return s.total(t).Started == 1+n })
	after, times := s.usage(t), g.liftTimes()
	if g.wantNoRelist(t); len(times) != n || len(g.lifted) != n {
		t.Fatalf("%d lifts have released %d of %d pods", len(times), len(g.lifted), n)
	}
	paced := times[releases.burst:]
	return release{
		rate: float64(len(paced)-1) / paced[len(paced)-1].Sub(paced[0]).Seconds(),
		cost: (after.processor - before.processor) / time.Duration(n), peakMemory: after.peakMemory,
	}
}

// A gatekeeper is an upstream that knows scheduling gates. A pod runs as soon as it has none.
type gatekeeper struct {
	*upstream

	lifts   sync.Mutex
	lifted  map[podID]bool
	liftsAt []time.Time
}

func (g *gatekeeper) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	body, _ := io.ReadAll(r.Body) // one that is cut short fails the checks
	r.Body = io.NopCloser(bytes.NewReader(body))
	w.Header().Set("Content-Type", runtime.ContentTypeJSON)
	switch gates := bytes.Contains(body, []byte(`"schedulingGates":[{`)) && bytes.Contains(body, []byte(podwatch.Gate)); {
	case r.URL.Path == access.Path:
		_, _ = io.WriteString(w, `{"status":{"allowed":true}}`)
	case r.Method == http.MethodPatch:
		id := podID(r.URL.Path[strings.LastIndexByte(r.URL.Path, '-')+1:])
		if gates { // or it renews a lease
			g.lift(id)
		}
		_, _ = w.Write(g.created.appendTo(nil, id))
	case gates:
		id := g.create.read(body)
		g.tell(id, g.gated)
		w.WriteHeader(http.StatusCreated)
		_, _ = w.Write(g.parked.appendTo(nil, id))
	default:
		g.upstream.ServeHTTP(w, r)
	}
}

func (g *gatekeeper) lift(id podID) {
	g.tell(id, g.running)
	g.lifts.Lock()
	defer g.lifts.Unlock()
	g.lifted[id], g.liftsAt = true, append(g.liftsAt, time.Now())
}

func (g *gatekeeper) liftTimes() []time.Time {
	g.lifts.Lock()
	defer g.lifts.Unlock()
	return g.liftsAt
}
