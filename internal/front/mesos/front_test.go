package mesos

import (
	"fmt"
	"io"
	"net/http"
	"net/url"
	"testing"
	"testing/synctest"
	"time"

	v1 "github.com/mesos/mesos-go/api/v1/lib"
	"github.com/mesos/mesos-go/api/v1/lib/scheduler"
	"github.com/mesos/mesos-go/api/v1/lib/scheduler/calls"
)

func TestARepeatedAcceptIsSentOnce(t *testing.T) {
	eachRig(t, "", func(r *rig) {
		accept, _ := r.accept("worker", "a", 2)
		r.answerWith(http.StatusForbidden)
		r.call(accept)
		r.answerWith(http.StatusAccepted)
		got := []int{r.call(accept), r.call(accept), r.callAs("stranger", accept)}
		s := r.workload().Status()
		if fmt.Sprint(got) != "[202 202 401]" || len(r.taken(scheduler.Call_ACCEPT)) != 2 || s.Collapsed != 1 || s.Starting != 2 {
			r.t.Errorf("answers %v after %d sends: %+v", got, len(r.taken(scheduler.Call_ACCEPT)), s)
		}
	})
}

func TestOtherCallsAndLargeAcceptsPassWhole(t *testing.T) {
	eachRig(t, "", func(r *rig) {
		r.trip()
		large, _ := r.accept("worker", "a", 1)
		large.Accept.Operations[0].Launch.TaskInfos[0].Data = make([]byte, 4<<20)
		for _, c := range []*scheduler.Call{calls.Acknowledge("a", "t", []byte("u")), calls.Message("a", "e", make([]byte, 4<<20)), large} {
			status, taken := r.call(c), r.taken(c.Type)
			if status != http.StatusAccepted || !c.Equal(&taken[len(taken)-1]) {
				r.t.Errorf("%v: status %d, or it was changed", c.Type, status)
			}
		}
	})
}

func TestABadFrameEndsTheStreamAtOnce(t *testing.T) {
	for _, data := range []string{fmt.Sprintf("%d\n", maxRecordBytes+1), "99999999999999999999999\n", "-1\n", string(make([]byte, 5000))} {
		eachRig(t, "", func(r *rig) {
			r.frames <- []byte(data)
			began := time.Now()
			if _, open := <-r.events; open || time.Since(began) > 0 {
				r.t.Errorf("the stream outlasts %.30q", data)
			}
		})
	}
}

func TestTheLeaderIsFound(t *testing.T) {
	for _, masters := range [][]string{{"standby"}, {"down", "electing", "standby"}, {"electing", "leader"}} {
		synctest.Test(t, func(t *testing.T) {
			r := newRig(t, jsonCodec{}, "", masters...)
			r.subscribe()
			r.trip()
			r.wantOffers(0, "a")
		})
	}
}

func TestNoRedirectLeadsRoundTheProxy(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r := newRig(t, jsonCodec{}, "", "standby")
		call := r.post(t.Context(), calls.Revive(), "owner")
		lookup, err := r.client.Get("http://proxy/redirect")
		if err != nil {
			t.Fatal(err)
		}
		_, _ = call.Body.Close(), lookup.Body.Close()
		if got := call.Header.Get("Location") + " " + lookup.Header.Get("Location"); got != "//pipe/api/v1/scheduler //pipe" {
			t.Errorf("redirects to %s, want the proxy's own address", got)
		}
	})
}

func TestWithNoMasterTheFrameworkIsToldToTryAgain(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		began := time.Now()
		if status := newRig(t, jsonCodec{}, "", "down").call(subscribeCall()); status != http.StatusServiceUnavailable || time.Since(began) != retryPause {
			t.Errorf("status %d after %v", status, time.Since(began))
		}
	})
}

func TestTasksAreFollowedForAsLongAsTheirFrameworkMayComeBack(t *testing.T) {
	eachRig(t, "", func(r *rig) {
		r.launch("worker", "a", 2, v1.TASK_RUNNING)
		r.launch("worker", "a", 1, v1.TASK_STARTING)
		r.hangUp()
		time.Sleep(99 * time.Second)
		r.subscribe()
		time.Sleep(time.Hour)
		r.update(v1.TASK_FINISHED, "worker-1")
		if s := r.workload().Status(); s.Running != 1 || s.Failed != 0 {
			r.t.Errorf("%+v", s)
		}
		r.hangUp()
		time.Sleep(101 * time.Second)
		if s := r.workload().Status(); s.Running != 0 || len(r.front.frameworks)+len(r.front.subscriptions) != 0 {
			r.t.Errorf("the framework is not forgotten: %+v", s)
		}
	})
}

func TestAStopServesCallsUntilTheFrameworkHasDealtWithItsEvents(t *testing.T) {
	eachRig(t, "", func(r *rig) {
		r.offer("a")
		began, took := time.Now(), make(chan time.Duration, 1)
		go func() {
			r.front.Dismiss()
			took <- time.Since(began)
		}()
		if _, open := <-r.events; open {
			r.t.Error("the stream goes on")
		}
		time.Sleep(4 * time.Second)
		accept, _ := r.accept("worker", "a", 2)
		if got := fmt.Sprint(r.call(accept), r.call(subscribeCall()), <-took); got != "202 503 4s" {
			r.t.Errorf("the ACCEPT, the SUBSCRIBE and the stop: %s", got)
		}
		if starts := r.core.Snapshots()[0].Starts; len(starts) != 2 {
			r.t.Errorf("%d starts would be saved", len(starts))
		}
	})
}

func TestCallsStayWithTheMasterOfTheirSubscription(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r := newRig(t, jsonCodec{}, "", "leader", "standby")
		r.subscribe()
		broken, err := r.client.Get("http://proxy/broken")
		if err != nil {
			t.Fatal(err)
		}
		if _ = broken.Body.Close(); r.call(calls.Revive()) != http.StatusAccepted {
			t.Error("another request's failure has sent the call astray")
		}
	})
}

func TestASilentMasterIsLeft(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r := newRig(t, protobufCodec{}, "", "frozen", "leader")
		if status := r.call(subscribeCall()); status != http.StatusServiceUnavailable {
			t.Errorf("status %d", status)
		}
		r.heartbeat = new(15.0)
		r.subscribe()
		time.Sleep(40 * time.Second)
		r.send(&scheduler.Event{Type: scheduler.Event_HEARTBEAT})
		began := time.Now()
		if _, open := <-r.events; open || time.Since(began) != 45*time.Second {
			t.Errorf("the stream has ended after %v", time.Since(began))
		}
	})
}

func TestASilentMasterDoesNotTakeItsSuccessorWithIt(t *testing.T) {
	for name, fallSilent := range map[string]func(*rig){
		"in the stream": func(r *rig) { r.subscribe() },
		"before it": func(r *rig) {
			r.front.leader.current.Store(&url.URL{Scheme: "http", Host: "frozen"})
			go r.call(subscribeCall())
		},
	} {
		synctest.Test(t, func(t *testing.T) {
			r := newRig(t, jsonCodec{}, "", "leader", "electing")
			r.heartbeat = new(15.0)
			fallSilent(r)
			synctest.Wait()
			successor := &url.URL{Scheme: "http", Host: "successor"} // as another call's redirect would name it
			r.front.leader.current.Store(successor)
			time.Sleep(time.Minute)
			if got := r.front.leader.current.Load(); got != successor || len(r.front.listed()) > 0 {
				t.Errorf("after silence %s, calls go to %v and %d subscriptions are left", name, got, len(r.front.listed()))
			}
		})
	}
}

func TestAMasterThatGoesSilentInTheStreamIsPassedOver(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r := newRig(t, jsonCodec{}, "", "leader", "electing")
		r.heartbeat = new(15.0)
		r.subscribe()
		time.Sleep(time.Minute)
		if got := r.front.leader.current.Load().Host; got != "electing" {
			t.Errorf("calls go to %s", got)
		}
	})
}

func TestAFrameworkThatStallsInALargeEventIsEndedOnlyOnceOthersWait(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r := newRig(t, protobufCodec{}, "", "leader")
		stalled := r.post(t.Context(), subscribeCall(), "owner")
		defer stalled.Body.Close()
		r.frames <- frame(make([]byte, maxRecordBytes))
		time.Sleep(time.Hour)
		if r.front.room.TryAcquire(1) {
			t.Fatal("its event has given the room up for nobody")
		}

		r.mu.Lock()
		r.frames = make(chan []byte)
		r.mu.Unlock()
		r.heartbeat = new(0.1) // a wait for room is no silence of the master's
		time.Sleep(time.Second / 2)
		r.subscribe()
		if r.send(&scheduler.Event{Type: scheduler.Event_HEARTBEAT}) == nil {
			t.Error("a small event waits")
		}
		large := &scheduler.Event{Type: scheduler.Event_MESSAGE, Message: &scheduler.Event_Message{Data: make([]byte, smallRecordBytes)}}
		go func() { r.frames <- frame(encode(r.codec, large)) }()
		began := time.Now()
		if got := <-r.events; !large.Equal(&got) || time.Since(began) != time.Second/2 {
			t.Errorf("after %v the other framework has got a %v", time.Since(began), got.Type)
		}
		if n, err := io.Copy(io.Discard, stalled.Body); err == nil || n >= maxRecordBytes {
			t.Errorf("the stalled stream has ended with %v after %d bytes", err, n)
		}
	})
}

func TestTasksThatTheCoreHasNoRoomForRunAndAreForgotten(t *testing.T) {
	eachRig(t, "", func(r *rig) {
		r.core.SetMaxWorkers(3)
		r.launch("worker", "a", 5, v1.TASK_RUNNING)
		if s, followed := r.workload().Status(), len(r.front.frameworks["f-1"].tasks); followed != 3 || s.Running != 3 || s.Starting != 0 {
			r.t.Errorf("%d are followed: %+v", followed, s)
		}
	})
}
