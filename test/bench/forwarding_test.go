package bench

import (
	"fmt"
	"slices"
	"sync/atomic"
	"testing"
	"time"
)

const (
	loadedMemoryMiB = 48
	// spellsInRound has the peers take short turns, since a shared machine's speed changes within seconds.
	spellsInRound = 4
)

func TestPassThrough(t *testing.T) {
	c := compare(t, "Pass-through", "/api/v1/namespaces/jobs/podtemplates")
	if got := c.sidecar.total(t).Admitted; got != 0 {
		t.Errorf("%d requests were taken for creates", got)
	}
	c.judge(t, 1.1, "bare Go")
}

func TestCreates(t *testing.T) {
	c := compare(t, "Guarded creates", podsPath)
	if got, want := c.sidecar.total(t).Admitted, c.answers[c.sidecar.name]; got != want {
		t.Errorf("%d creates were admitted, want all %d", got, want)
	}
	c.judge(t, 1.0, "Traefik")
}

// A comparison is the same load on every peer.
type comparison struct {
	title   string
	sidecar *sidecar
	answers map[string]int     // by peer, in all
	rates   map[string]float64 // by peer, the median
}

// A spell is one peer's turn under load.
type spell struct {
	rate float64
	cost time.Duration // processor time for one request
}

func compare(t *testing.T, title, path string) *comparison {
	t.Helper()
	forms := newForms(t)
	plain := newUpstream(forms).servePlain(t)
	// Only rmproxy watches. Its pods vanish at once, or it would soon follow a million.
	watched := func() string { return newUpstream(forms, forms.vanished).servePlain(t) }
	c := &comparison{title: title, sidecar: startSidecar(t, watched(), token, unlimited), answers: map[string]int{}, rates: map[string]float64{}}
	peers := []*peer{
		direct(plain), startNginx(t, plain, outOfReach), startHAProxy(t, plain),
		startBare(t, plain), startTraefik(t, plain), startKubectl(t, plain), startStateless(t, watched(), token).peer, c.sidecar.peer,
	}

	var pods atomic.Int64
	strain := func(p *peer, length time.Duration) spell {
		before, began := p.usage(t), time.Now()
		n := load{forms, path, func() (podID, bool) { return newPodID(int(pods.Add(1))), time.Since(began) < length }}.run(t, p)
		took := time.Since(began)
		c.answers[p.name] += n
		return spell{rate: float64(n) / took.Seconds(), cost: (p.usage(t).processor - before.processor) / time.Duration(max(n, 1))}
	}
	for _, p := range peers {
		strain(p, *roundLength/spellsInRound) // to warm up
	}
	spells := make([][]spell, len(peers))
	for range spellsInRound {
		for i, more := range interleave(peers, func(p *peer) spell { return strain(p, *roundLength/spellsInRound) }) {
			spells[i] = append(spells[i], more...)
		}
	}

	details := table{title: title, columns: []string{"Proxy", "Requests a second", "Range", "Processor time for each", "Peak memory"}}
	for i, p := range peers {
		rates, cost, memory := each(spells[i], func(s spell) float64 { return s.rate }), "", ""
		if p.Process != nil {
			cost, memory = inMicroseconds(medianOf(spells[i], func(s spell) time.Duration { return s.cost })), inMiB(p.usage(t).peakMemory)
		}
		c.rates[p.name] = median(rates)
		details.add(p.name, fmt.Sprintf("%.0f", median(rates)), fmt.Sprintf("%.0f to %.0f", slices.Min(rates), slices.Max(rates)), cost, memory)
	}
	results.detail(details)
	return c
}

func (c *comparison) judge(t *testing.T, factor float64, rival string) {
	t.Helper()
	rate := c.rates[c.sidecar.name]
	results.judge(t, c.title, fmt.Sprintf("%.0f a second: %.2f x %s, %.2f x nginx", rate, rate/c.rates[rival], rival, rate/c.rates["nginx"]),
		fmt.Sprintf("at least %.1f x %s", factor, rival), rate >= factor*c.rates[rival])
	results.judgeMemory(t, c.title+": peak memory", c.sidecar.usage(t).peakMemory, loadedMemoryMiB)
}
