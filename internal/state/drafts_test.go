package state

import (
	"log/slog"
	"os"
	"path/filepath"
	"testing"

	"github.com/google/renameio/v2"

	"github.com/rmproxy/rmproxy/internal/admission"
)

func TestDraftsOfAKilledProxyAreRemoved(t *testing.T) {
	dir, log := t.TempDir(), slog.New(slog.DiscardHandler)
	for name, wantKept := range map[string]bool{"state.json": false, "state.json.other": true} {
		draft, err := renameio.NewPendingFile(filepath.Join(dir, name), renameio.WithTempDir(dir))
		if err != nil {
			t.Fatal(err)
		}
		draft.Close()
		keeper, err := Open(filepath.Join(dir, "state.json"), admission.New(nil, log), log)
		if err != nil {
			t.Fatal(err)
		}
		keeper.Close()
		if _, err := os.Stat(draft.Name()); (err == nil) != wantKept {
			t.Errorf("%s: %v, want it kept: %t", draft.Name(), err, wantKept)
		}
	}
}
