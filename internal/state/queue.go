package state

import (
	"context"
	"runtime"
	"sync"
	"time"

	"github.com/rmproxy/rmproxy/internal/admission"
)

const (
	maxQueuedNotes = 4096
	// noteWait is the most that a disk may delay a create. Once one has waited in vain, others do not wait.
	noteWait = 500 * time.Millisecond
)

// A noteQueue gathers notes for one writer, so that creates which come together share a write.
type noteQueue struct {
	open  context.Context
	begun chan struct{}

	mu            sync.Mutex
	next, writing *batch
}

type batch struct {
	notes []admission.Note
	// awaited ends when the notes are written, or have been waited for long enough.
	awaited context.Context
	written context.CancelFunc
}

func newNoteQueue(open context.Context) *noteQueue {
	return &noteQueue{open: open, begun: make(chan struct{}, 1)}
}

// add is an admission.Journal. A note for which there is no room is left to the next save.
func (q *noteQueue) add(note admission.Note) (await func()) {
	q.mu.Lock()
	defer q.mu.Unlock()
	if q.next == nil {
		q.next = &batch{}
		q.next.awaited, q.next.written = context.WithTimeout(q.open, noteWait)
		q.begun <- struct{}{} // the writer has taken the last one, or there would be a next
	}
	b := q.next
	if len(b.notes) == maxQueuedNotes {
		return nil
	}
	if b.notes = append(b.notes, note); q.writing != nil && q.writing.awaited.Err() != nil {
		return nil
	}
	return func() { <-b.awaited.Done() }
}

// serve hands each batch to write, for as long as the queue is open.
func (q *noteQueue) serve(write func([]admission.Note)) {
	for {
		select {
		case <-q.begun:
		case <-q.open.Done():
			return
		}
		runtime.Gosched() // creates that are ready to run join the batch
		q.mu.Lock()
		b := q.next
		q.next, q.writing = nil, b
		q.mu.Unlock()

		write(b.notes)
		q.mu.Lock()
		q.writing = nil
		q.mu.Unlock()
		b.written()
	}
}
