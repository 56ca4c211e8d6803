package simulation

import (
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"io"
	"math"
	"net/http"
	"net/http/httptest"
	"strconv"
	"time"

	"github.com/rmproxy/rmproxy/proxy"
)

const (
	forever = math.MaxInt
	// requestHeader lets the cluster see which of a manager's requests it is carrying out.
	requestHeader = "X-Request"
	callerTimeout = time.Minute
)

// A manager is a kind of client. All ask again after an error of the network, the server or a quota.
type manager struct {
	kind string
	// label names the workload, and marks are the other labels by which the proxy knows the manager.
	label, marks string
	// tries is how many pods a task gets, and refusals how many of the proxy's it outlives.
	tries, refusals int
	// patience is how long a pod may lack a node.
	patience time.Duration

	stays, deletesStuck, generatesName, reusesName, makesJobs bool
	// runsTasks says that a pod which has run has started, however it ends.
	runsTasks bool
}

var managers = []*manager{
	{kind: "flink", label: "app", marks: `"type":"flink-native-kubernetes",`, tries: forever, refusals: forever, stays: true},
	{kind: "spark", label: "spark-app-selector", tries: forever, refusals: forever, stays: true},
	{kind: "stateful", label: "app", tries: forever, refusals: forever, reusesName: true, deletesStuck: true},
	{kind: "generated", label: "app", tries: forever, refusals: forever, generatesName: true},
	{kind: "script", label: "app", tries: 1, refusals: 10}, // as client-go
	{kind: "argo", label: "workflows.argoproj.io/workflow", tries: 1, refusals: forever, runsTasks: true},
	{kind: "executor", label: "dag_id", marks: `"airflow-worker":"1",`, tries: 1, patience: 10 * time.Minute, runsTasks: true},
	{kind: "operator", label: "dag_id", marks: `"kubernetes_pod_operator":"True",`, tries: 1, patience: 2 * time.Minute, deletesStuck: true, runsTasks: true},
	{kind: "batch", label: "app", tries: 1, makesJobs: true, runsTasks: true},
}

// bearsAll says that settings which refuse creates cost it no task.
func (m *manager) bearsAll() bool { return m.tries == forever }

// An outcome is how a task has ended.
type outcome struct {
	ended bool
	loss  string // "" if it was done
}

// A request is one create, as its manager sent it.
type request struct {
	task   *task
	try    int
	name   string
	sentAt time.Duration
	sentBy int // the life of the proxy

	// refusedBefore is the proxy's count as it was sent in observe mode, or -1.
	refusedBefore int

	made    *object
	refusal *refusal
	heard   int // the status
	// What the proxy has done with it, and whether it lacks the server's answer.
	refused, overruled, unanswered bool
}

type answer struct {
	status int // 0 if there was none
	header http.Header
	uid    string
	// namesQuota says that the server has refused it for a quota, or the proxy in its place.
	namesQuota bool
}

func (w *world) manage(t *task) {
	if !w.rest(t.askedAt) {
		return
	}
	var end outcome
	for try := range t.tries {
		o, loss := w.order(t, try)
		if end = (outcome{loss: loss}); o != nil {
			end = w.await(o)
		}
		if o == nil || end.loss == "" || !w.rest(w.between(10*time.Millisecond, 3*time.Second)) {
			break
		}
	}
	w.locked(func() { w.endTaskLocked(t, end) })
}

// await deletes the object once it has ended, or has taken too long.
func (w *world) await(o *object) outcome {
	if o.task.patience > 0 {
		w.after(o.madeAt+o.task.patience-w.now(), func() {
			if o.placedAt == 0 {
				w.finishLocked(o, "had no node within its manager's timeout")
			}
		})
	}
	select {
	case <-o.finished:
	case <-w.ended:
	}
	w.rest(w.between(time.Millisecond, 500*time.Millisecond))
	w.mu.Lock()
	defer w.mu.Unlock()
	w.deleteLocked(o)
	return outcome{loss: o.loss}
}

// order asks until the task has an object, or says why it is lost.
func (w *world) order(t *task, try int) (*object, string) {
	name := fmt.Sprintf("%s-%d-%d", t.kind, t.id, try)
	if t.reusesName {
		name = fmt.Sprintf("%s-%d", t.kind, t.id)
	}
	for refusals := 0; ; {
		a, pause := w.ask(t, try, name), w.between(100*time.Millisecond, 2*time.Second)
		var o *object
		w.locked(func() {
			switch a.status {
			case http.StatusCreated:
				o = w.objects[a.uid]
			case http.StatusConflict:
				o = w.present[name]
			}
			if o != nil {
				o.claimed = true
			}
		})
		if o != nil {
			return o, ""
		}
		if a.isRefusal() {
			if t.refusals == 0 || !a.namesQuota { // one who asks again sits a quota out, whoever tells of it
				refusals++
			}
			if refusals > t.refusals {
				return nil, "was refused as " + a.header.Get(proxy.DecisionHeader)
			}
			seconds, _ := strconv.Atoi(a.header.Get("Retry-After"))
			pause += time.Duration(seconds) * time.Second
		}
		if !w.rest(pause) {
			return nil, "was still being asked for"
		}
	}
}

// isRefusal tells the proxy's own from the server's, which it may have shared.
func (a answer) isRefusal() bool {
	decision := a.header.Get(proxy.DecisionHeader)
	return a.status == http.StatusTooManyRequests && decision != "" && decision != "collapsed"
}

// ask makes one create, with the faults of a caller and of its link to the proxy.
func (w *world) ask(t *task, try int, name string) answer {
	w.mu.Lock()
	f, timeout := w.pickLocked(hangUp, lostReply, doubled), callerTimeout
	if f == hangUp {
		timeout = between(w.random, 0, []time.Duration{5 * time.Millisecond, 20 * time.Millisecond, time.Second}[w.random.IntN(3)])
	}
	if f == doubled && w.proxy != nil && !t.generatesName {
		w.hitLocked(doubled, name)
		w.running.Go(func() { w.send(t, try, name, timeout) })
	}
	w.mu.Unlock()
	began := time.Now()
	a := w.send(t, try, name, timeout)
	if f == hangUp && a.status == 0 && time.Since(began) >= timeout || f == lostReply && a.status != 0 {
		w.hit(f, name)
		return answer{}
	}
	return a
}

func (w *world) send(t *task, try int, name string, timeout time.Duration) answer {
	w.mu.Lock()
	r, via := &request{task: t, try: try, name: name, sentAt: w.now(), sentBy: w.lives, refusedBefore: -1}, w.proxy
	id := strconv.Itoa(len(w.requests))
	w.requests, w.accounts[t.index].requests = append(w.requests, r), append(w.accounts[t.index].requests, r)
	if w.settings.observing {
		r.refusedBefore = w.refusedLocked(t.workload)
	}
	w.mu.Unlock()

	ctx, cancel := context.WithTimeout(context.Background(), timeout)
	defer cancel()
	path, body := t.describe(name)
	create, _ := http.NewRequestWithContext(ctx, http.MethodPost, "http://proxy.invalid"+path, bytes.NewReader(body))
	create.Header = http.Header{"Content-Type": {"application/json"}, requestHeader: {id}}
	var a answer
	switch {
	case w.direct == nil:
		var stored *httptest.ResponseRecorder
		w.locked(func() { stored = w.carryOutLocked(create, body) })
		a, body = answer{status: stored.Code}, stored.Body.Bytes()
	case via != nil:
		a, body = roundTrip(via.callers, create)
	}
	if a.namesQuota = bytes.Contains(body, []byte("exceeded quota")); a.status/100 == 2 {
		var object struct{ Metadata struct{ UID string } }
		_ = json.Unmarshal(body, &object) // an answer that names nothing fails the check
		a.uid = object.Metadata.UID
	}
	w.locked(func() {
		w.noteLocked("manager hears", fmt.Sprint(name, " ", a.status, " ", cmp.Or(a.uid, "-"), " ", a.header.Get(proxy.DecisionHeader)))
		w.checkAnswerLocked(r, a)
	})
	return a
}

func roundTrip(via http.RoundTripper, r *http.Request) (answer, []byte) {
	response, err := via.RoundTrip(r)
	if err != nil {
		return answer{}, nil
	}
	defer response.Body.Close()
	body, err := io.ReadAll(response.Body)
	if err != nil {
		return answer{}, nil
	}
	return answer{status: response.StatusCode, header: response.Header}, body
}

func (t *task) describe(name string) (path string, body []byte) {
	labels := fmt.Sprintf(`"labels":{%s%q:%q}`, t.marks, t.label, t.kind)
	spec := fmt.Sprintf(`"spec":{"containers":[{"name":"main","image":%q}]}`, t.image)
	if t.makesJobs {
		return "/apis/batch/v1/namespaces/" + t.namespace + "/jobs",
			fmt.Appendf(nil, `{"apiVersion":"batch/v1","kind":"Job","metadata":{"name":%q,%s},"spec":{"template":{"metadata":{%[2]s},%s}}}`, name, labels, spec)
	}
	naming := "name"
	if t.generatesName {
		naming, name = "generateName", t.kind+"-"
	}
	return "/api/v1/namespaces/" + t.namespace + "/pods",
		fmt.Appendf(nil, `{"apiVersion":"v1","kind":"Pod","metadata":{%q:%q,%s},%s}`, naming, name, labels, spec)
}
