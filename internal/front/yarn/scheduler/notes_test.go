package scheduler

import (
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"testing"
	"time"

	"github.com/rmproxy/rmproxy/internal/front/wire"
	"github.com/rmproxy/rmproxy/internal/front/yarn/hrpc"
)

func withNotes(f *fixture) { f.notesIn = f.t.TempDir() }

func (f *fixture) notes() []string {
	paths, _ := filepath.Glob(filepath.Join(f.notesIn, "*", "*"))
	return paths
}

// stopProxy loses the master's next heartbeat to the farewell, and returns the answer to its registration.
func (f *fixture) stopProxy() wire.Message {
	farewell, ok := f.front.Farewell(f.identifier())
	f.check(ok && farewell.Exception == exceptionNotRegistered)
	f.restartProxy()
	f.master.extra = nil
	return f.master.register()
}

func TestSecondRegistrationGetsTheServersOwnAnswer(t *testing.T) {
	answer := slices.Concat(textField(registeredClientKey, "key"), textField(registeredQueue, "root.etl"))
	inBubble(t, func(f *fixture) {
		withNotes(f)
		f.cluster.extraReply = slices.Concat(answer, messageField(registeredNodeTokens, textField(nodeTokenValue, "token")))
	}, func(f *fixture) {
		f.cluster.extraReply = nil
		for range 2 {
			f.run(2)
			f.check(slices.Equal(f.stopProxy(), answer))
		}
		f.check(len(f.notes()) == 1)
		for _, path := range []string{f.notes()[0], filepath.Dir(f.notes()[0])} {
			info, err := os.Stat(path)
			f.check(err == nil && info.Mode().Perm()&0o077 == 0)
		}
		for range 2 {
			_, _ = f.master.call(hrpc.Call{Protocol: protocolName, Method: methodFinish})
		}
		f.check(len(f.notes()) == 0)
	})
}

func TestFarewellLosesNoDemandAndRepeatsNoGrant(t *testing.T) {
	for name, edit := range map[string]func(*fixture){"notes": withNotes, "none": nil, "observing": func(f *fixture) { f.observing = true }} {
		for beats := 1; beats <= 4; beats++ {
			t.Run(fmt.Sprint(name, " after ", beats), func(t *testing.T) {
				inBubble(t, edit, func(f *fixture) {
					f.master.want(100, small)
					f.run(beats)
					f.stopProxy()
					f.run(30)
					f.check(len(f.master.workers) == 100 && len(f.master.exceptions) == 0 && f.cluster.granted == 100+f.master.surplus)
				})
			})
		}
	}
}

func TestCancellationThatIsLostToTheFarewellStillHolds(t *testing.T) {
	inBubble(t, withNotes, func(f *fixture) {
		f.cluster.capacity = 0
		f.master.want(8, small)
		f.run(2)
		f.master.want(-8, small)
		f.stopProxy()
		f.run(3)
		f.check(f.cluster.pending() == 0)
	})
}

func TestNoFarewellIfTheNextProxyWouldLackTheToken(t *testing.T) {
	inBubble(t, nil, func(f *fixture) {
		f.keys.Add(f.identifier(), []byte("old"))
		f.cluster.extraReply = messageField(replyToken, textField(1, "next"), textField(2, "new"))
		f.run(1)
		_, ok := f.front.Farewell(f.identifier())
		f.check(!ok)
	})
}

func TestBanEndsAfterARestartWithoutState(t *testing.T) {
	inBubble(t, withNotes, func(f *fixture) {
		f.master.blacklist, f.master.extra = []string{"n9"}, messageField(requestBlacklist, textField(blacklistAdditions, "n9"))
		f.cluster.fault = func(node string) (int64, bool) { return 1, node == "n2" }
		f.master.want(24, small)
		f.run(15)
		f.restartProxy()
		f.run(15)
		f.check(f.cluster.blacklist["n2"])
		f.run(300)
		f.check(!f.cluster.blacklist["n2"] && !f.cluster.blacklist["n2:8041"] && f.cluster.blacklist["n9"])
	})
}

func TestNotesStayOutOfADirectoryThatOthersCanRead(t *testing.T) {
	parent := t.TempDir()
	open := filepath.Join(parent, fmt.Sprintf("rmproxy-%d-0", os.Geteuid()))
	if err := os.Mkdir(open, 0o750); err != nil {
		t.Fatal(err)
	}
	first, err := ownDirectory(parent)
	second, _ := ownDirectory(parent)
	if err != nil || first == open || second != first {
		t.Errorf("got %s and then %s (%v), want one new directory", first, second, err)
	}
}

func TestSweepRemovesOnlyNotesThatNobodyRenews(t *testing.T) {
	dir, err := ownDirectory(t.TempDir())
	if err != nil {
		t.Fatal(err)
	}
	for name, age := range map[string]time.Duration{"live": 15*time.Minute + renewNoteAfter, "left": silentFor} {
		path := filepath.Join(dir, name)
		if os.WriteFile(path, nil, 0o600) != nil || os.Chtimes(path, time.Time{}, time.Now().Add(-age)) != nil {
			t.Fatal("cannot write", path)
		}
	}
	sweep(dir)
	if left, _ := os.ReadDir(dir); len(left) != 1 || left[0].Name() != "live" {
		t.Errorf("left %v", left)
	}
}

func TestNotesLeaveADirectoryThatWasReplaced(t *testing.T) {
	inBubble(t, withNotes, func(f *fixture) {
		f.run(1)
		first := filepath.Dir(f.notes()[0])
		f.check(os.RemoveAll(first) == nil && os.Mkdir(first, 0o750) == nil)
		f.master.want(1, small)
		f.run(1)
		f.check(len(f.notes()) == 1 && filepath.Dir(f.notes()[0]) != first)
	})
}

func TestMasterThatIsKilledLeavesNoNote(t *testing.T) {
	inBubble(t, withNotes, func(f *fixture) {
		f.run(1)
		f.check(len(f.notes()) == 1)
		f.front.MastersEnded()
		f.front.Close()
		f.check(len(f.notes()) == 0)
	})
}
