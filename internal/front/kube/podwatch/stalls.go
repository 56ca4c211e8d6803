package podwatch

import (
	"cmp"
	"maps"
	"slices"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/rmproxy/rmproxy/internal/admission"
	"github.com/rmproxy/rmproxy/internal/admission/blame"
	"github.com/rmproxy/rmproxy/internal/front/kube/explain"
)

const (
	// A healthy pod's mount or sandbox may fail for a while too, as on a new node that still lacks its drivers. So the
	// kubelet must have failed leastTries times, over lackingFor if the pod names something that is missing, and
	// otherwise over failingFor. It tries a mount again after 0.5 s, 1.5 s and so on to 31.5 s and 63.5 s.
	lackingFor, failingFor = 30 * time.Second, time.Minute
	leastTries             = 4

	// Events are not cached, so each list makes the server read all of the namespace's.
	lookEvery                    = 10 * time.Second
	lookFor                      = 10 * time.Minute
	eventPageSize, maxEventPages = 500, 20
	podWarnings                  = "involvedObject.kind=Pod,type=Warning,reason!=Failed,reason!=BackOff,reason!=Unhealthy,reason!=FailedScheduling"
)

var listEvents = right{"list", "events", "why a pod stays in ContainerCreating"}

// A stall is a pod that has a node, and shows neither an error nor a container that has started.
type stall struct {
	since   time.Time
	placed  admission.Event // the latest news of it
	warning blame.Cause     // zero if there is none
	stuck   bool
	hint    string
}

func stalls(pod *corev1.Pod, e admission.Event) bool {
	return e.Phase == admission.Placed && condition(pod, corev1.PodReadyToStartContainers).Status != corev1.ConditionTrue &&
		!slices.ContainsFunc(slices.Concat(pod.Status.InitContainerStatuses, pod.Status.ContainerStatuses), hasStarted)
}

// withStall returns a sighting's news, and what the pod's Events add to it.
func (f *followed) withStall(s sighting) admission.Event {
	switch {
	case s.stalls:
		if f.stall == nil {
			f.stall = &stall{since: time.Now()}
		}
		f.stall.placed = s.event
		return f.stall.news()
	case f.stall != nil && s.event.Phase == admission.GivenUp:
		s.event.Cause = f.stall.explain(s.event.Cause)
	}
	f.stall = nil
	return s.event
}

func (s *stall) news() admission.Event {
	e := s.placed
	if e.Cause = s.explain(e.Cause); s.stuck {
		e.Phase, e.Cause = admission.Stuck, onNode(s.warning, e.Node)
	}
	return e
}

func (s *stall) explain(cause blame.Cause) blame.Cause {
	if cause.Hint = s.hint; s.warning.Text != "" {
		cause.Text, cause.Detail = cause.Text+"; its last warning was "+s.warning.Text, s.warning.Detail
	}
	return cause
}

func (s *stall) due() bool {
	return s != nil && !s.stuck && time.Since(s.since) >= lackingFor && time.Since(s.since) < lookFor
}

// A streak is one pod's latest warnings of one reason. Its times are by the node's clock.
type streak struct {
	reason, message string
	first, last     time.Time
	tries           int
}

func (s *streak) add(e *corev1.Event) {
	first := cmp.Or(e.FirstTimestamp.Time, e.EventTime.Time)
	last, tries := cmp.Or(e.LastTimestamp.Time, first), max(e.Count, 1)
	if e.Series != nil {
		last, tries = e.Series.LastObservedTime.Time, e.Series.Count
	}
	switch {
	case e.Reason == s.reason:
	case last.Before(s.last):
		return
	default:
		*s = streak{reason: e.Reason, first: first}
	}
	if s.tries += int(tries); first.Before(s.first) {
		s.first = first
	}
	if !last.Before(s.last) {
		s.last, s.message = last, e.Message
	}
}

// judge says whether the kubelet keeps failing. Its pauses at most double, so a longer silence means that it has got further.
func (s *streak) judge() (warning blame.Cause, stuck bool) {
	warning, patience, span := explain.Warning(s.reason, s.message), failingFor, s.last.Sub(s.first)
	if warning.Suspects == blame.Template {
		patience = lackingFor
	}
	counts := s.reason == "FailedMount" || s.reason == "FailedCreatePodSandBox"
	return warning, counts && s.tries >= leastTries && span >= patience && time.Since(s.last) <= min(span, 2*time.Minute)+lookEvery
}

// keepInspecting makes one list at a time, and only in namespaces that have a pod which has stalled for long.
func (ws *Watchers) keepInspecting() {
	for {
		select {
		case <-time.After(lookEvery):
		case <-ws.ctx.Done():
			return
		}
		ws.mu.Lock()
		watchers := slices.Collect(maps.Values(ws.byScope))
		ws.mu.Unlock()
		byNamespace := map[string][]*Watcher{}
		for _, w := range watchers {
			byNamespace[w.Scope().Namespace] = append(byNamespace[w.Scope().Namespace], w)
		}
		for namespace, watchers := range byNamespace {
			ws.inspector.inspect(namespace, watchers)
		}
	}
}

func (in *inspector) inspect(namespace string, watchers []*Watcher) {
	streaks := map[types.UID]*streak{}
	for _, w := range watchers {
		w.eachStall(func(uid types.UID, _ *followed) { streaks[uid] = &streak{} })
	}
	if len(streaks) == 0 {
		return
	}
	if in.hint(listEvents, namespace) == "" {
		in.noteDenial(listEvents, namespace, in.readWarnings(namespace, streaks))
	}
	hint := in.hint(listEvents, namespace)
	for _, w := range watchers {
		w.eachStall(func(uid types.UID, f *followed) {
			if found := streaks[uid]; found != nil && found.tries > 0 {
				f.stall.warning, f.stall.stuck = found.judge()
			} else if f.stall.hint == hint {
				return
			}
			f.stall.hint = hint
			f.start.Report(f.stall.news())
		})
	}
}

// eachStall visits the pods that are due for a look, under the lock that orders all news of them.
func (l *ledger) eachStall(visit func(types.UID, *followed)) {
	l.mu.Lock()
	defer l.mu.Unlock()
	for uid, f := range l.pods {
		if !l.blind && f.stall.due() {
			visit(uid, f)
		}
	}
}

func (in *inspector) readWarnings(namespace string, streaks map[types.UID]*streak) error {
	options := metav1.ListOptions{FieldSelector: podWarnings, Limit: eventPageSize}
	for range maxEventPages {
		var page corev1.EventList
		if err := in.client.REST.Get().Namespace(namespace).Resource("events").MaxRetries(0).Timeout(listTimeout).
			SpecificallyVersionedParams(&options, metav1.ParameterCodec, metav1.SchemeGroupVersion).Do(in.ctx).Into(&page); err != nil {
			return err
		}
		for i := range page.Items {
			e := &page.Items[i]
			// An older kubelet also says every two minutes that it still waits, as it does for a volume that is only slow.
			if s := streaks[e.InvolvedObject.UID]; s != nil && explain.IsWarning(e.Reason) && !strings.HasPrefix(e.Message, "Unable to attach or mount") {
				s.add(e)
			}
		}
		if options.Continue = page.Continue; options.Continue == "" {
			break
		}
	}
	return nil
}
