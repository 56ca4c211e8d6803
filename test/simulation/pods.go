package simulation

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"strconv"
	"time"

	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

const (
	sickNode  = "node-0"
	goodNodes = 7
	// strayFor is how long an object that no manager has claimed outlives its end.
	strayFor = 20 * time.Second
	// crashOneIn pods crashes with no outage to blame.
	crashOneIn = 12
)

// An object is the truth about a pod or a Job.
type object struct {
	uid, name string
	task      *task
	try       int
	job       *batchv1.Job // if it is one
	pods      []*object    // of a Job
	owner     *object      // of a Job's pod
	request   *request     // of any other

	madeAt, placedAt, deletedAt time.Duration
	parked, over, claimed       bool
	finished                    chan struct{} // closed when its manager is done with it
	loss                        string

	charge
}

func (o *object) String() string { return o.name + " (" + o.uid + ")" }

func (w *world) newObjectLocked(meta *metav1.ObjectMeta, t *task, try int) *object {
	o := &object{uid: string(meta.UID), name: meta.Name, task: t, try: try, madeAt: w.now(), finished: make(chan struct{})}
	w.objects[o.uid], w.present[o.name] = o, o
	w.accounts[t.index].objects = append(w.accounts[t.index].objects, o)
	w.noteLocked("made", o.String())
	if _, held := w.heldUntil[attempt{t, try}]; held {
		w.heldUntil[attempt{t, try}] = w.now()
	}
	if r := w.carrying; r != nil {
		w.checkMadeLocked(r, o)
	}
	return o
}

// podChangedLocked hears of each write to a pod.
func (w *world) podChangedLocked(pod *corev1.Pod, deleted bool) {
	w.version, _ = strconv.Atoi(pod.ResourceVersion)
	o, gated := w.objects[string(pod.UID)], len(pod.Spec.SchedulingGates) > 0
	fresh := o == nil
	if fresh {
		w.pods++
		w.livePods[pod.Namespace]++
		if owner := metav1.GetControllerOfNoCopy(pod); owner != nil {
			job := w.objects[string(owner.UID)]
			o = w.newObjectLocked(&pod.ObjectMeta, job.task, len(job.pods))
			o.owner, o.claimed, job.pods = job, true, append(job.pods, o)
		} else {
			o = w.newObjectLocked(&pod.ObjectMeta, w.carrying.task, w.carrying.try)
		}
	}
	if !o.over && (deleted || pod.Status.Phase == corev1.PodFailed || pod.Status.Phase == corev1.PodSucceeded) {
		o.over = true
		w.livePods[pod.Namespace]--
	}
	if wasParked := o.parked; w.setParkedLocked(o, gated && !deleted) && !deleted && (fresh || wasParked) {
		luck := w.luckOf(o.task, o.try)
		avoids := shuns(pod, sickNode)
		w.after(between(luck, time.Millisecond, 100*time.Millisecond), func() { w.placeLocked(o, luck, avoids) })
	}
}

// setParkedLocked reports whether the object is free to start.
func (w *world) setParkedLocked(o *object, parked bool) bool {
	a := w.accounts[o.task.index]
	switch {
	case parked && !o.parked:
		w.noteLocked("parked", o.name)
		w.parked++
		a.parked = append(a.parked, o)
	case o.parked && !parked:
		w.noteLocked("unparked", o.name)
		a.parked = slices.DeleteFunc(a.parked, func(other *object) bool { return other == o })
	}
	o.parked = parked
	return !parked
}

func shuns(pod *corev1.Pod, node string) bool {
	return pod.Spec.Affinity != nil && slices.ContainsFunc(pod.Spec.Affinity.NodeAffinity.PreferredDuringSchedulingIgnoredDuringExecution,
		func(term corev1.PreferredSchedulingTerm) bool {
			return slices.ContainsFunc(term.Preference.MatchFields, func(field corev1.NodeSelectorRequirement) bool { return slices.Contains(field.Values, node) })
		})
}

// placeLocked is the scheduler, and sets the kubelet going. All luck is drawn first, so that it is the same in both runs.
func (w *world) placeLocked(o *object, luck *rand.Rand, avoidsSickNode bool) {
	node, drawnToSickNode, unlucky := fmt.Sprint("node-", 1+luck.IntN(goodNodes)), luck.IntN(3) > 0, luck.IntN(crashOneIn) == 0
	starts, runs := between(luck, 50*time.Millisecond, 2*time.Second), between(luck, 200*time.Millisecond, 8*time.Second)
	if o.deletedAt != 0 || o.loss != "" {
		return
	}
	trouble := none
	if o.placedAt = w.now(); o.placedAt < o.task.mendedAt {
		trouble = o.task.trouble
	}
	if trouble == badNode && drawnToSickNode && !avoidsSickNode {
		node = sickNode
	}
	w.updateLocked(o, func(pod *corev1.Pod) { pod.Spec.NodeName = node })
	w.after(starts/40, func() {
		w.setStateLocked(o, corev1.PodPending, corev1.ContainerState{Waiting: &corev1.ContainerStateWaiting{Reason: "ContainerCreating"}})
	})
	run := func() { w.runLocked(o, runs, unlucky || trouble == crash) }
	switch {
	case node == sickNode:
		w.after(starts/20, func() { w.rejectLocked(o) })
	case trouble == badImage:
		w.after(starts, func() { w.stickLocked(o) })
		if !o.task.deletesStuck {
			w.after(o.task.mendedAt-w.now()+2*starts, run)
		}
	default:
		w.after(starts, run)
	}
}

// updateLocked reports whether the pod is still there.
func (w *world) updateLocked(o *object, edit func(*corev1.Pod)) bool {
	if o.deletedAt == 0 {
		w.cluster.Update(o.task.namespace, o.name, edit)
	}
	return o.deletedAt == 0
}

func (w *world) setStateLocked(o *object, phase corev1.PodPhase, state corev1.ContainerState) bool {
	return w.updateLocked(o, func(pod *corev1.Pod) {
		pod.Status.Phase, pod.Status.ContainerStatuses = phase, []corev1.ContainerStatus{{Name: "main", State: state, Ready: state.Running != nil}}
	})
}

func (w *world) rejectLocked(o *object) {
	if w.updateLocked(o, func(pod *corev1.Pod) {
		pod.Status = corev1.PodStatus{Phase: corev1.PodFailed, Reason: "OutOfcpu", Message: "Pod was rejected: the node lacks cpu"}
	}) {
		w.noteVerdictLocked(o, true)
		w.hitLocked(badNode, o.name)
		w.finishLocked(o, "was rejected by its node")
	}
}

func (w *world) stickLocked(o *object) {
	if w.setStateLocked(o, corev1.PodPending, corev1.ContainerState{Waiting: &corev1.ContainerStateWaiting{Reason: "ImagePullBackOff"}}) {
		w.noteVerdictLocked(o, true)
		if w.hitLocked(badImage, o.name); o.task.deletesStuck {
			w.finishLocked(o, "could not pull its image")
		}
	}
}

func (w *world) runLocked(o *object, runs time.Duration, crashes bool) {
	began := metav1.Now()
	if !w.setStateLocked(o, corev1.PodRunning, corev1.ContainerState{Running: &corev1.ContainerStateRunning{StartedAt: began}}) {
		return
	}
	w.noteLocked("runs", o.name)
	w.noteVerdictLocked(o, false)
	w.after(runs, func() {
		exit := corev1.ContainerState{Terminated: &corev1.ContainerStateTerminated{StartedAt: began, FinishedAt: metav1.Now()}}
		if !crashes {
			if !o.task.stays {
				w.setStateLocked(o, corev1.PodSucceeded, exit)
			}
			w.finishLocked(o, "")
			return
		}
		if exit.Terminated.ExitCode = 1; w.setStateLocked(o, corev1.PodFailed, exit) {
			if !o.task.runsTasks {
				w.noteVerdictLocked(o, true)
			}
			w.hitLocked(crash, o.name)
			w.finishLocked(o, "crashed")
		}
	})
}

// finishLocked tells the object's maker of its end.
func (w *world) finishLocked(o *object, loss string) {
	select {
	case <-o.finished:
		return
	default:
	}
	o.loss = loss
	close(o.finished)
	if o.owner != nil {
		w.jobPodEndedLocked(o)
		return
	}
	w.after(strayFor, func() {
		if !o.claimed {
			w.deleteLocked(o)
		}
	})
}

func (w *world) deleteLocked(o *object) {
	if o.deletedAt != 0 {
		return
	}
	w.noteLocked("deleted", o.name)
	o.deletedAt = w.now()
	delete(w.present, o.name)
	if o.job == nil {
		w.cluster.Delete(o.task.namespace, o.name)
		o.deletedIn = w.version
		return
	}
	w.setParkedLocked(o, false)
	for _, pod := range o.pods {
		w.deleteLocked(pod)
	}
}
