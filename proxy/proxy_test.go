package proxy_test

import (
	"bufio"
	"context"
	"errors"
	"fmt"
	"io"
	"maps"
	"net/http"
	"net/url"
	"strings"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/google/go-cmp/cmp"

	"github.com/rmproxy/rmproxy/proxy"
	"github.com/rmproxy/rmproxy/test/memnet"
)

// front guards every POST, takes equal bodies for duplicates, and admits after a wait.
// The body "a's pod" is of the group "a".
type front struct{ wait time.Duration }

func (front) IsCreate(r *http.Request) bool { return r.Method == http.MethodPost }

func (f front) NewCreate(_ *http.Request, body []byte) proxy.Create {
	var group string
	if before, _, ok := strings.Cut(string(body), "'s "); ok {
		group = before
	}
	return proxy.Create{
		Key: string(body), Group: group,
		Admit: func(ctx context.Context) (*proxy.Answer, error) {
			select {
			case <-time.After(f.wait):
				return nil, nil
			case <-ctx.Done():
				return nil, ctx.Err()
			}
		},
		Settle: func(_ context.Context, answer *proxy.Answer, _ error) *proxy.Answer {
			if answer != nil {
				answer.Keep = time.Minute
			}
			return answer
		},
	}
}

func (front) Error(status int, message string) *proxy.Answer {
	return &proxy.Answer{Status: status, Header: http.Header{}, Body: []byte(message)}
}

type fixture struct {
	t                *testing.T
	proxy            *proxy.Proxy
	server, upstream *memnet.Server
	client           *http.Client
	requests         atomic.Int32 // that reached the upstream
}

func inBubble(t *testing.T, wait time.Duration, upstream http.HandlerFunc, test func(*fixture)) {
	t.Helper()
	synctest.Test(t, func(t *testing.T) {
		f := &fixture{t: t}
		f.upstream = memnet.Serve(t, http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
			f.requests.Add(1)
			upstream(w, r)
		}))
		var err error
		f.proxy, err = proxy.New(proxy.Config{
			Upstream: &url.URL{Scheme: "http", Host: "upstream.invalid"}, Front: front{wait}, Transport: f.upstream.Transport(),
		})
		if err != nil {
			t.Fatal(err)
		}
		f.server = memnet.Serve(t, f.proxy)
		f.client = &http.Client{Transport: f.server.Transport()}
		test(f)
		time.Sleep(time.Minute) // lets lingering closes end
	})
}

func createsIn(d time.Duration) http.HandlerFunc {
	return func(w http.ResponseWriter, r *http.Request) {
		_, _ = io.Copy(io.Discard, r.Body)
		select {
		case <-time.After(d):
			w.WriteHeader(http.StatusCreated)
			fmt.Fprint(w, "made")
		case <-r.Context().Done():
		}
	}
}

// post gives "STATUS DECISION BODY", or "left" if patience runs out.
func (f *fixture) post(body io.Reader, patience time.Duration) <-chan string {
	result := make(chan string, 1)
	go func() {
		client := &http.Client{Transport: f.client.Transport, Timeout: patience}
		response, err := client.Post("http://proxy.invalid/", "", body)
		if err != nil {
			result <- "left"
			return
		}
		defer response.Body.Close()
		text, _ := io.ReadAll(response.Body)
		result <- fmt.Sprintf("%d %s %s", response.StatusCode, response.Header.Get(proxy.DecisionHeader), text)
	}()
	synctest.Wait()
	return result
}

func (f *fixture) want(result <-chan string, prefix string) {
	f.t.Helper()
	if got := <-result; !strings.HasPrefix(got, prefix) {
		f.t.Errorf("got %q, want %q...", got, prefix)
	}
}

func (f *fixture) wantRequests(n int32) {
	f.t.Helper()
	if got := f.requests.Load(); got != n {
		f.t.Errorf("the upstream got %d requests, want %d", got, n)
	}
}

// raw writes bytes on a new connection and returns the first response's status.
func (f *fixture) raw(request string) int {
	f.t.Helper()
	conn, _ := f.server.Dial(f.t.Context(), "", "")
	defer conn.Close()
	go func() { _, _ = io.WriteString(conn, request) }()
	response, err := http.ReadResponse(bufio.NewReader(conn), nil)
	if err != nil {
		f.t.Fatal(err)
	}
	defer response.Body.Close()
	return response.StatusCode
}

func TestRequestsArriveAsTheyWereSent(t *testing.T) {
	const target = "/a//b/../%70ods%2Fx/?dryRun=All;x=1&%zz"
	for _, method := range []string{http.MethodPost, http.MethodPatch} {
		var got []string
		upstream := func(_ http.ResponseWriter, r *http.Request) {
			body, _ := io.ReadAll(r.Body)
			got = []string{r.RequestURI, fmt.Sprint(r.Header), string(body)}
		}
		inBubble(t, 0, upstream, func(f *fixture) {
			f.raw(method + " " + target + " HTTP/1.1\r\nHost: proxy\r\nAuthorization: Bearer t\r\nX-Forwarded-For: 192.0.2.1\r\n" +
				"Connection: close, Hop\r\nHop: 1\r\nKeep-Alive: 1\r\nProxy-Authorization: p\r\nProxy-Connection: c\r\nTe: gzip\r\nUpgrade: u\r\nContent-Length: 4\r\n\r\n\xff{ }")
			want := []string{target, "map[Authorization:[Bearer t] Content-Length:[4] X-Forwarded-For:[192.0.2.1]]", "\xff{ }"}
			if diff := cmp.Diff(want, got); diff != "" {
				f.t.Errorf("%s: %s", method, diff)
			}
		})
	}
}

func TestAnswersLoseOnlyTheHeadersOfTheirConnection(t *testing.T) {
	upstream := func(w http.ResponseWriter, _ *http.Request) {
		maps.Copy(w.Header(), http.Header{"Connection": {"Hop"}, "Hop": {"1"}, "Keep-Alive": {"1"}, "Proxy-Authenticate": {"p"}, "Warning": {"a", "b"}})
	}
	for _, method := range []string{http.MethodPost, http.MethodPatch} {
		inBubble(t, 0, upstream, func(f *fixture) {
			request, _ := http.NewRequest(method, "http://proxy.invalid/", nil)
			response, err := f.client.Do(request)
			if err != nil {
				f.t.Fatal(err)
			}
			defer response.Body.Close()
			response.Header.Del("Date")
			if got, want := fmt.Sprint(response.Header), "map[Content-Length:[0] Warning:[a b]]"; got != want {
				f.t.Errorf("%s: got %s, want %s", method, got, want)
			}
		})
	}
}

func TestQuietWatchGetsItsHeadersAtOnceAndIsNeverCut(t *testing.T) {
	upstream := func(w http.ResponseWriter, r *http.Request) {
		if r.Method == http.MethodGet {
			_ = http.NewResponseController(w).Flush()
			time.Sleep(24 * time.Hour)
		}
		fmt.Fprint(w, "news")
	}
	inBubble(t, 0, upstream, func(f *fixture) {
		f.want(f.post(strings.NewReader("a"), time.Hour), "200") // leaves no deadline on the connection
		began := time.Now()
		response, err := f.client.Get("http://proxy.invalid/?watch=true")
		if err != nil || time.Since(began) != 0 {
			f.t.Fatalf("got %v after %v", err, time.Since(began))
		}
		defer response.Body.Close()
		if body, err := io.ReadAll(response.Body); string(body) != "news" || err != nil {
			f.t.Errorf("got %q, %v", body, err)
		}
	})
}

func TestAnswerMayBeginBeforeTheRequestHasEnded(t *testing.T) {
	echo := func(w http.ResponseWriter, r *http.Request) {
		control := http.NewResponseController(w)
		_ = control.EnableFullDuplex()
		_ = control.Flush()
		_, _ = io.Copy(w, r.Body)
	}
	inBubble(t, 0, echo, func(f *fixture) {
		sent := strings.Repeat("x", 100<<10)
		for range 20 {
			request, _ := http.NewRequest(http.MethodPut, "http://proxy.invalid/", strings.NewReader(sent))
			response, err := f.client.Do(request)
			if err != nil {
				f.t.Fatal(err)
			}
			got, err := io.ReadAll(response.Body)
			response.Body.Close()
			if string(got) != sent {
				f.t.Fatalf("got %d of %d bytes: %v", len(got), len(sent), err)
			}
		}
	})
}

func TestUpstreamCanAnswerASmallBodyThatStalls(t *testing.T) {
	impatient := func(w http.ResponseWriter, _ *http.Request) {
		control := http.NewResponseController(w)
		_ = control.EnableFullDuplex()
		w.WriteHeader(http.StatusRequestTimeout)
		_ = control.Flush()
	}
	inBubble(t, 0, impatient, func(f *fixture) {
		conn, _ := f.server.Dial(f.t.Context(), "", "")
		defer conn.Close()
		go fmt.Fprint(conn, "PUT / HTTP/1.1\r\nHost: proxy\r\nContent-Length: 2\r\n\r\n{")
		if line, err := bufio.NewReader(conn).ReadString('\n'); !strings.Contains(line, "408") {
			f.t.Errorf("got %q, %v", line, err)
		}
	})
}

func TestUnreadBodyLeavesItsConnectionUsable(t *testing.T) {
	inBubble(t, 0, nil, func(f *fixture) {
		f.upstream.Down.Store(true)
		conn, _ := f.server.Dial(f.t.Context(), "", "")
		defer conn.Close()
		answers := bufio.NewReader(conn)
		for i := range 5 {
			go fmt.Fprint(conn, "PUT / HTTP/1.1\r\nHost: proxy\r\nContent-Length: 2\r\n\r\n{}")
			response, err := http.ReadResponse(answers, nil)
			if err != nil {
				f.t.Fatalf("request %d: %v", i, err)
			}
			response.Body.Close()
			synctest.Wait()
		}
	})
}

func TestDuplicatesShareOneCall(t *testing.T) {
	inBubble(t, 0, createsIn(time.Second), func(f *fixture) {
		first, second := f.post(strings.NewReader("a"), time.Hour), f.post(strings.NewReader("a"), time.Hour)
		f.want(first, "201  made")
		f.want(second, "201 collapsed made")
		f.wantRequests(1)
	})
}

func TestCreateWhoseCallerLeftIsNeverSent(t *testing.T) {
	for _, body := range []string{"a", ""} { // with and without dedupe
		inBubble(t, 5*time.Second, createsIn(0), func(f *fixture) {
			f.want(f.post(strings.NewReader(body), time.Second), "left")
			time.Sleep(time.Minute)
			f.wantRequests(0)
		})
	}
}

func TestSentCreateIsFinishedAndReplayed(t *testing.T) {
	inBubble(t, 0, createsIn(20*time.Second), func(f *fixture) {
		f.want(f.post(strings.NewReader("a"), 10*time.Second), "left")
		time.Sleep(15 * time.Second)
		f.want(f.post(strings.NewReader("a"), time.Second), "201 replayed made")
		f.wantRequests(1)
	})
}

func TestCallerHearsWhyThereIsNoAnswer(t *testing.T) {
	inBubble(t, 0, createsIn(time.Hour), func(f *fixture) {
		f.want(f.post(strings.NewReader("a"), time.Hour), "504  rmproxy got no answer from the upstream")
		f.upstream.Down.Store(true)
		f.want(f.post(strings.NewReader("a"), time.Hour), "502  rmproxy got no answer from the upstream: not sent: connection refused")
		if got := f.raw("GET / HTTP/1.1\r\nHost: proxy\r\n\r\n"); got != http.StatusBadGateway {
			f.t.Errorf("other traffic got %d", got)
		}
	})
}

func TestCreateThatMayHaveArrivedIsNotSentAgain(t *testing.T) {
	upstream := func(_ http.ResponseWriter, r *http.Request) {
		if body, _ := io.ReadAll(r.Body); len(body) > 0 {
			panic(http.ErrAbortHandler)
		}
	}
	inBubble(t, 0, upstream, func(f *fixture) {
		f.raw("GET / HTTP/1.1\r\nHost: proxy\r\n\r\n") // only a reused connection is retried
		if got := f.raw("POST / HTTP/1.1\r\nHost: proxy\r\nIdempotency-Key: k\r\nContent-Length: 1\r\n\r\na"); got != http.StatusBadGateway {
			f.t.Errorf("got %d", got)
		}
		f.wantRequests(2)
	})
}

func TestDrainAnswersWaitersAndFinishesWhatWasSent(t *testing.T) {
	inBubble(t, 5*time.Second, createsIn(20*time.Second), func(f *fixture) {
		sent := f.post(strings.NewReader("a"), time.Hour)
		time.Sleep(6 * time.Second)
		waiting := f.post(strings.NewReader("b"), time.Second)
		began := time.Now()
		hurried, cancel := context.WithTimeout(f.t.Context(), time.Second)
		defer cancel()
		if err := f.proxy.Drain(hurried); !errors.Is(err, context.DeadlineExceeded) {
			f.t.Errorf("a hurried Drain returned %v", err)
		}
		if err := f.proxy.Drain(f.t.Context()); err != nil || time.Since(began) != 19*time.Second {
			f.t.Errorf("Drain returned %v after %v, want nil after 19s", err, time.Since(began))
		}
		f.want(sent, "201")
		f.want(waiting, "503  rmproxy is stopping")
		f.want(f.post(strings.NewReader("c"), time.Hour), "503  rmproxy is stopping")
		f.wantRequests(1)
	})
}

func TestLimitsOnBodies(t *testing.T) {
	const limit = 3 << 20
	largest := strings.Repeat("x", limit)
	inBubble(t, 0, createsIn(time.Second), func(f *fixture) {
		for request, want := range map[string]int{
			"Content-Length: 99999999999\r\n\r\n":                                       http.StatusRequestEntityTooLarge,
			"Transfer-Encoding: chunked\r\n\r\n300001\r\n" + largest + "x\r\n0\r\n\r\n": http.StatusRequestEntityTooLarge,
			"Content-Length: 2\r\n\r\nx":                                                http.StatusRequestTimeout,
		} {
			if got := f.raw("POST / HTTP/1.1\r\nHost: proxy\r\n" + request); got != want {
				f.t.Errorf("%.40q got %d, want %d", request, got, want)
			}
		}
		f.wantRequests(0)

		var inProgress []<-chan string
		for range 10 {
			inProgress = append(inProgress, f.post(strings.NewReader(largest), time.Hour))
		}
		if got := f.raw(fmt.Sprintf("POST / HTTP/1.1\r\nHost: proxy\r\nContent-Length: %d\r\n\r\n%s", limit, largest)); got != http.StatusTooManyRequests {
			f.t.Errorf("the body past 32 MiB in all got %d", got)
		}
		for _, result := range inProgress {
			f.want(result, "201")
		}
		f.want(f.post(strings.NewReader(largest), time.Hour), "201")
	})
}
