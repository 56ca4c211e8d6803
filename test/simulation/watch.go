package simulation

import (
	"bytes"
	"context"
	"net/http"
	"slices"
	"strconv"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/watch"
)

const (
	// mostLag bounds the delays among events that were ready together.
	mostLag = 3 * time.Second
	// longestStall is for an event that alone is late.
	longestStall = 10 * time.Second
	// tooOld is a version that no history reaches.
	tooOld = "-1000000"
)

// delays are the longest by which an event is late. Each is as likely.
var delays = []time.Duration{5 * time.Millisecond, 5 * time.Millisecond, 20 * time.Millisecond, 20 * time.Millisecond, 200 * time.Millisecond, 950 * time.Millisecond}

// A stream is one watch of the proxy's. The cluster writes each event in one piece.
type stream struct {
	http.ResponseWriter
	world   *world
	account *account
	ctx     context.Context
	from    int
	lag     time.Duration
}

func (w *world) serveWatch(rw http.ResponseWriter, r *http.Request) {
	query := r.URL.Query()
	s := &stream{ResponseWriter: rw, world: w, ctx: r.Context()}
	s.from, _ = strconv.Atoi(query.Get("resourceVersion"))
	s.account = w.accounts[slices.IndexFunc(w.workloads, func(load *workload) bool { return load.selector == query.Get("labelSelector") })]
	w.mu.Lock()
	w.noteLocked("proxy watches", s.account.name+" "+r.URL.RawQuery)
	f, delay := w.pickLocked(expiredWatch, lostRequest), between(w.random, 0, longestWay)
	if w.hitLocked(f, "watch of "+s.account.name); query.Get("timeoutSeconds") != "1" { // which is a replay's
		s.account.closeGap(s.from)
	}
	w.mu.Unlock()
	time.Sleep(delay)
	switch f {
	case lostRequest:
		panic(http.ErrAbortHandler)
	case expiredWatch:
		query.Set("resourceVersion", tooOld)
		r.URL.RawQuery = query.Encode()
	default:
	}
	w.cluster.ServeHTTP(s, r)
}

func (s *stream) Write(event []byte) (int, error) {
	w := s.world
	if err := s.ctx.Err(); err != nil {
		return 0, err
	}
	w.mu.Lock()
	f, late := w.pickLocked(repeatedEvent, cutWatch, silentWatch), w.pickLocked(stalledEvent, lateEvent)
	delay := between(w.random, time.Millisecond, delays[w.random.IntN(len(delays))])
	if late == stalledEvent {
		delay = between(w.random, time.Second, longestStall)
	}
	if bytes.Contains(event, []byte("too old resource version")) {
		f, late = none, none
		s.account.openGap(s.from)
	}
	w.mu.Unlock()
	if late == stalledEvent || late != none && s.lag+delay <= mostLag {
		w.hit(late, s.account.name)
		s.flush()
		s.lag += delay
		if time.Sleep(delay); s.ctx.Err() != nil {
			return 0, s.ctx.Err()
		}
	}
	switch w.hit(f, s.account.name); f {
	case repeatedEvent:
		_, _ = s.ResponseWriter.Write(event)
	case cutWatch:
		_, _ = s.ResponseWriter.Write(event[:len(event)/2])
		s.flush()
		time.Sleep(longestWay)
		panic(http.ErrAbortHandler)
	case silentWatch:
		s.flush()
		<-s.ctx.Done()
		return 0, s.ctx.Err()
	default:
	}
	s.noteTold(event)
	return s.ResponseWriter.Write(event)
}

func (s *stream) noteTold(frame []byte) {
	const lengthBytes, magicBytes = 4, 4
	var (
		event    metav1.WatchEvent
		envelope runtime.Unknown
		pod      metav1.PartialObjectMetadata
	)
	if must(event.Unmarshal(frame[lengthBytes:])); event.Type == string(watch.Error) {
		return
	}
	must(envelope.Unmarshal(event.Object.Raw[magicBytes:]))
	must(pod.Unmarshal(envelope.Raw))
	version, _ := strconv.Atoi(pod.ResourceVersion)
	s.world.locked(func() { s.world.noteToldLocked(s.world.objects[string(pod.UID)], version) })
}

// Flush is called when the cluster has no more events for now.
func (s *stream) Flush() {
	s.lag = 0
	s.flush()
}

func (s *stream) flush() { _ = http.NewResponseController(s.ResponseWriter).Flush() }
