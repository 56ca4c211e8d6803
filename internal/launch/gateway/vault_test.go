package gateway

import (
	"crypto/rand"
	"encoding/json"
	"strings"
	"testing"

	"github.com/rmproxy/rmproxy/breaker"
	"github.com/rmproxy/rmproxy/internal/admission"
)

func TestALargeStateKeepsItsBudgetsAndPauses(t *testing.T) {
	type file struct {
		Format    int                  `json:"format"`
		Workloads []admission.Snapshot `json:"workloads"`
	}
	whole := file{1, []admission.Snapshot{
		{Name: "paused", Breaker: breaker.Snapshot{State: breaker.Closed, Paused: true}},
		{Name: "spender", Breaker: breaker.Snapshot{State: breaker.Closed, Budget: 7, Spent: 2}},
	}}
	for range 1000 {
		starts := make([]admission.StartSnapshot, 5)
		for i := range starts {
			starts[i].Worker.ID = rand.Text()
		}
		whole.Workloads = append(whole.Workloads, admission.Snapshot{Name: rand.Text(), Breaker: breaker.Snapshot{State: breaker.Closed}, Starts: starts})
	}
	state, _ := json.Marshal(whole)
	for limit, want := range map[int]struct{ workloads, starts int }{1 << 20: {1002, 5}, 50 << 10: {1002, 0}, 1 << 10: {2, 0}} {
		packed, err := packWithin(limit, state)
		if err != nil || len(packed) > limit {
			t.Fatalf("within %d: %d bytes, %v", limit, len(packed), err)
		}
		var got file
		if text, err := unpack(packed); err != nil || json.Unmarshal(text, &got) != nil || got.Format != 1 || len(got.Workloads) != want.workloads ||
			len(got.Workloads[want.workloads-1].Starts) != want.starts || !got.Workloads[0].Breaker.Paused || got.Workloads[1].Breaker.Spent != 2 {
			t.Errorf("within %d: %.300s, %v; want %+v", limit, text, err, want)
		}
	}
	if _, err := packWithin(10, state); err == nil || !strings.Contains(err.Error(), "a Secret holds") {
		t.Errorf("with no room: %v", err)
	}
}
