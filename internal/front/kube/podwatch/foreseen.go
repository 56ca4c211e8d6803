package podwatch

import (
	"crypto/sha256"
	"encoding/hex"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/resourceversion"

	"github.com/rmproxy/rmproxy/internal/admission"
	"github.com/rmproxy/rmproxy/internal/front/kube/batch"
)

const (
	// storedWithin outlasts the 34 s after which an API server gives a create up.
	storedWithin = time.Minute
	// clockSlack allows for a server's clock, which cuts a pod's age to seconds.
	clockSlack = 2 * time.Second
)

// Clue stands for what a create says of its pod's name, or of the name of that pod's Job.
func Clue(kind Kind, name, generateName string) string {
	if name != "" {
		generateName = ""
	}
	sum := sha256.Sum256([]byte(kind.Resource() + "/" + name + "/" + generateName))
	return hex.EncodeToString(sum[:8])
}

func cluesOf(pod *corev1.Pod) []string {
	clues := []string{Clue(Pod, pod.Name, "")}
	if job := batch.Owner(pod); job != nil {
		return append(clues, Clue(Job, job.Name, ""))
	}
	return append(clues, Clue(Pod, "", pod.GenerateName))
}

// foreseen are the creates that an earlier process sent, without living to store their pods' UIDs.
// A pod bears no mark of the proxy, so each takes the first new one that fits its clue.
type foreseen struct {
	starts []admission.RestoredStart // oldest first
	// found are the pods that they have taken.
	found map[types.UID]bool
}

// findLocked follows an unknown pod, if it is one that was foreseen.
func (l *ledger) findLocked(pod *corev1.Pod, fits func(admission.RestoredStart) bool) {
	f := &l.foreseen
	if len(f.starts) == 0 || l.pods[pod.UID] != nil || Gated(pod) || l.ended.has(pod.UID) {
		return
	}
	job := batch.Owner(pod)
	if job != nil && l.jobs[job.UID] != nil && l.jobs[job.UID].admitted != nil { // by this process
		return
	}
	clues := cluesOf(pod)
	i := slices.IndexFunc(f.starts, func(s admission.RestoredStart) bool {
		return slices.Contains(clues, s.Worker.Clue) && (s.Worker.After == "" || older(s.Worker.After, pod.ResourceVersion)) && fits(s)
	})
	if i < 0 {
		return
	}
	saved := f.starts[i]
	f.starts, f.found[pod.UID] = slices.Delete(f.starts, i, i+1), true
	saved.Start.SetWorker(admission.Worker{Front: saved.Worker.Front, Scope: saved.Worker.Scope, ID: string(pod.UID)})
	l.pods[pod.UID] = &followed{start: saved.Start, since: time.Now()}
	if job != nil && l.jobs[job.UID] == nil && saved.Worker.Clue != clues[0] {
		l.jobs[job.UID] = &followedJob{origin: Origin{saved.Workload, saved.Profile, saved.Trial.Variant}, since: time.Now()}
	}
}

// findListedLocked is for a create whose news cannot be replayed. A list does not say which pods are new.
func (l *ledger) findListedLocked(pod *corev1.Pod, replays bool) {
	l.findLocked(pod, func(s admission.RestoredStart) bool {
		return (!replays || s.Worker.After == "") && pod.CreationTimestamp.After(s.AdmittedAt.Add(-clockSlack))
	})
}

func (l *ledger) foresees() bool {
	l.mu.Lock()
	defer l.mu.Unlock()
	return len(l.foreseen.starts) > 0
}

// forgetForeseenLocked ends the creates that were admitted before the given time, and made no pod.
func (l *ledger) forgetForeseenLocked(before time.Time) {
	f := &l.foreseen
	for len(f.starts) > 0 && f.starts[0].AdmittedAt.Before(before) {
		f.starts[0].Start.Report(admission.Event{Phase: admission.Gone})
		f.starts = f.starts[1:]
	}
	if len(f.starts) == 0 {
		l.ended.forgetOld()
	}
	if len(f.starts) == 0 && l.expecting == 0 {
		f.found = nil
	}
}

// older is false if either version is unknown.
func older(version, than string) bool {
	if version == "" || than == "" {
		return false
	}
	order, err := resourceversion.CompareResourceVersion(version, than)
	return err == nil && order < 0
}
