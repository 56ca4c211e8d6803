package state

import (
	"context"
	"os"
	"path/filepath"
	"slices"
	"testing"
	"testing/synctest"
	"time"

	"github.com/google/go-cmp/cmp"

	"github.com/rmproxy/rmproxy/breaker"
	"github.com/rmproxy/rmproxy/internal/admission"
)

// A disk takes its time over each write.
type disk struct {
	*noteQueue

	t      *testing.T
	close  context.CancelFunc
	writes chan []int // the numbers of the notes in each
}

func onDisk(t *testing.T, writeTakes time.Duration, test func(*disk)) {
	t.Helper()
	synctest.Test(t, func(t *testing.T) {
		open, closeQueue := context.WithCancel(t.Context())
		defer closeQueue()
		d := &disk{noteQueue: newNoteQueue(open), t: t, close: closeQueue, writes: make(chan []int, 10)}
		go d.serve(func(notes []admission.Note) {
			select {
			case <-time.After(writeTakes):
			case <-t.Context().Done():
			}
			var numbers []int
			for _, note := range notes {
				numbers = append(numbers, note.Number)
			}
			d.writes <- numbers
		})
		test(d)
	})
}

// delay is how long a create would wait for its note.
func (d *disk) delay(number int) time.Duration {
	began := time.Now()
	if await := d.add(admission.Note{Number: number}); await != nil {
		await()
	}
	return time.Since(began)
}

func TestNotesThatComeDuringAWriteShareTheNext(t *testing.T) {
	onDisk(t, time.Millisecond, func(d *disk) {
		d.add(admission.Note{Number: 1})
		synctest.Wait()
		d.add(admission.Note{Number: 2})
		if got := d.delay(3); got != 2*time.Millisecond {
			d.t.Errorf("the create waited %v, want the time of two writes", got)
		}
		if first, second := <-d.writes, <-d.writes; !slices.Equal(first, []int{1}) || !slices.Equal(second, []int{2, 3}) {
			d.t.Errorf("the writes were %v and %v, want [1] and [2 3]", first, second)
		}
	})
}

func TestASlowDiskDelaysNoCreateBeyondItsLimit(t *testing.T) {
	onDisk(t, noteWait-time.Millisecond, func(d *disk) {
		d.add(admission.Note{Number: 1})
		synctest.Wait()
		if got := d.delay(2); got != noteWait {
			d.t.Errorf("the create waited %v, want %v", got, noteWait)
		}
	})
}

func TestAStalledDiskDelaysOnlyTheFirstCreateAndLosesNoNote(t *testing.T) {
	onDisk(t, time.Minute, func(d *disk) {
		if first, second := d.delay(1), d.delay(2); first != noteWait || second != 0 {
			d.t.Errorf("the creates waited %v and %v, want %v and 0", first, second, noteWait)
		}
		if got := slices.Concat(<-d.writes, <-d.writes); !slices.Equal(got, []int{1, 2}) {
			d.t.Errorf("%v were written, want [1 2]", got)
		}
		synctest.Wait()
		if got := d.delay(3); got != noteWait {
			d.t.Errorf("once the disk has caught up a create waited %v, want %v", got, noteWait)
		}
	})
}

func TestAStalledDiskKeepsALimitedNumberOfNotes(t *testing.T) {
	onDisk(t, time.Minute, func(d *disk) {
		d.delay(0)
		for number := range 2 * maxQueuedNotes {
			d.delay(number)
		}
		<-d.writes
		if got := len(<-d.writes); got != maxQueuedNotes {
			d.t.Errorf("%d notes were kept, want %d", got, maxQueuedNotes)
		}
	})
}

func TestAClosedQueueDelaysNoCreate(t *testing.T) {
	onDisk(t, time.Minute, func(d *disk) {
		d.close()
		synctest.Wait()
		if got := d.delay(1) + d.delay(2); got != 0 {
			d.t.Errorf("the creates waited %v", got)
		}
	})
}

func TestABatchIsReadBackWholeAfterALineThatWasCutShort(t *testing.T) {
	j := newJournal(filepath.Join(t.TempDir(), "state.json"))
	defer j.close()
	if err := os.WriteFile(j.path, []byte(`{"workload":"jobs/et`), 0o600); err != nil {
		t.Fatal(err)
	}
	notes := make([]admission.Note, 200) // more than its scratch buffer holds
	for i := range notes {
		notes[i] = admission.Note{Workload: "jobs/<etl>\n", Profile: admission.TaskRunner, Number: i, Ended: i%2 == 0, Start: admission.StartSnapshot{
			Worker: admission.Worker{Front: "kubernetes", Scope: "jobs", ID: "uid", Clue: "c", After: "7"}, Node: "n1", Traceparent: "00-1-2-01",
			AdmittedAt: time.Unix(1e9, 1), PlacedSince: time.Unix(1e9, 2), RunningSince: time.Unix(1e9, 3),
			Trial: breaker.TrialSnapshot{Variant: "v", Started: true, Failed: true, Final: true, Charged: true, Waived: true, Probe: true},
		}}
	}
	notes[0].Workload = "jobs/\xff"
	j.write(notes)
	notes[0].Workload = "jobs/\ufffd"
	if diff := cmp.Diff(notes, j.read()); diff != "" {
		t.Errorf("(-written +read):\n%s", diff)
	}
}
