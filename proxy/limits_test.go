package proxy_test

import (
	"fmt"
	"io"
	"net/http"
	"strings"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"
)

// stall begins creates with this head, and never finishes their bodies.
func (f *fixture) stall(count int, head string) {
	for range count {
		conn, _ := f.server.Dial(f.t.Context(), "", "")
		f.t.Cleanup(func() { conn.Close() })
		_, _ = io.WriteString(conn, "POST / HTTP/1.1\r\nHost: proxy\r\n"+head)
	}
	synctest.Wait()
}

func TestSlowAndLargeCreatesLeaveRoomForOrdinaryOnes(t *testing.T) {
	// With the request's line and its header, each is charged just under 1 MiB.
	filler := strings.Repeat("x", 1<<20+16<<10-100)
	for name, head := range map[string]string{
		"bodies":  "Content-Length: 2000000\r\n\r\n" + filler,
		"headers": fmt.Sprintf("Content-Length: 2000000\r\nX-Filler: %s\r\n\r\n%s", filler[:500_000], filler[500_000:]),
	} {
		t.Run(name, func(t *testing.T) {
			inBubble(t, 0, createsIn(0), func(f *fixture) {
				f.stall(32, head)
				f.want(f.post(strings.NewReader(filler[:32<<10]), time.Second), "429 queue-full")
				f.want(f.post(strings.NewReader(filler[:15<<10]), time.Second), "201")
				time.Sleep(time.Minute)
				f.want(f.post(strings.NewReader(filler), time.Second), "201")
			})
		})
	}
}

func TestCreatesInProgressAreLimitedInNumber(t *testing.T) {
	const head = "Content-Length: 1\r\n\r\n"
	inBubble(t, 0, createsIn(0), func(f *fixture) {
		f.stall(4095, head)
		f.want(f.post(strings.NewReader("a"), time.Second), "201")
		f.stall(1, head)
		f.want(f.post(strings.NewReader("a"), time.Second), "429 queue-full rmproxy: at most 4096 creates")
		if got := f.raw("GET / HTTP/1.1\r\nHost: proxy\r\n\r\n"); got != http.StatusCreated {
			f.t.Errorf("other traffic got %d", got)
		}
		time.Sleep(time.Minute)
		f.want(f.post(strings.NewReader("a"), time.Second), "201")
	})
}

func TestAnswerPastItsLimitIsTreatedAsLost(t *testing.T) {
	for size, want := range map[int]string{16 << 20: "201", 16<<20 + 1: "502  rmproxy got no answer from the upstream: reading the answer: the answer to a create is limited"} {
		inBubble(t, 0, func(w http.ResponseWriter, _ *http.Request) {
			w.WriteHeader(http.StatusCreated)
			_, _ = w.Write(make([]byte, size))
		}, func(f *fixture) { f.want(f.post(strings.NewReader("a"), time.Minute), want) })
	}
}

func TestLargeAnswersAndSendsTakeTurns(t *testing.T) {
	const sending = 4096/6 + 8
	var end chan struct{}
	var taken atomic.Int32
	inBubble(t, 0, func(w http.ResponseWriter, r *http.Request) {
		w.WriteHeader(http.StatusCreated)
		if r.ContentLength > 10 {
			_, _ = w.Write(make([]byte, 100<<10))
			taken.Add(1)
			<-end
		}
	}, func(f *fixture) {
		end = make(chan struct{}) // in the bubble
		var answers []<-chan string
		for n := range sending + 1 {
			answers = append(answers, f.post(strings.NewReader(fmt.Sprint("a's large pod ", n)), time.Minute))
		}
		f.want(f.post(strings.NewReader("b's pod"), time.Second), "201")
		if sent := f.requests.Load() - 1; sent != sending || taken.Load() != 1 {
			f.t.Errorf("%d creates were sent and %d answers are being read, want %d and 1", sent, taken.Load(), sending)
		}
		close(end)
		for _, answer := range answers {
			f.want(answer, "201")
		}
	})
}
