package admin_test

import (
	"encoding/json"
	"fmt"
	"testing"

	"github.com/rmproxy/rmproxy/internal/admin"
	"github.com/rmproxy/rmproxy/internal/fleet"
)

func TestEachNoticeHasItsDocumentedKind(t *testing.T) {
	for want, health := range map[string]admin.Health{
		"bypassed":         {Bypass: "Set KUBERNETES_MASTER."},
		"watch-down":       {WatchesDown: 1},
		"reload-failed":    {ReloadError: "bad"},
		"state-unwritable": {StateError: "full"},
		"fleet-shared":     {Fleet: &fleet.Status{Shared: true}},
		"fleet-fallback":   {Fleet: &fleet.Status{}},
	} {
		f := newFixture(t, admin.Options{Health: func() admin.Health { return health }})
		f.core.SetObserving(true)
		var answer struct {
			Notices []struct {
				Kind string `json:"kind"`
			} `json:"notices"`
		}
		err := json.Unmarshal(f.send("GET "+api, remote).Body.Bytes(), &answer)
		if got := fmt.Sprint(answer.Notices); err != nil || got != "[{"+want+"} {observe-mode} {read-only}]" {
			t.Errorf("got %s, %v, want %s first", got, err, want)
		}
	}
}
