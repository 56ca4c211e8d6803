package parking

import (
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"github.com/rmproxy/rmproxy/internal/front/kube/podwatch"
)

const (
	shortestLease = 3 * time.Minute
	renewalCheck  = 10 * time.Second
	// A namespace is swept when it is first heard of, when a lease ends there, and after sweepEvery.
	sweepEvery = 5 * time.Minute
	// sweepAgain follows a sweep that failed, or a parked create whose pod is not known.
	sweepAgain = 5 * time.Second
	// storedWithin outlasts the 34 s in which an API server may store a pod whose create has failed, or whose proxy has died.
	storedWithin = 40 * time.Second
	// maxTemplateBytes is more than any template takes. An annotation may have been edited.
	maxTemplateBytes = 200
)

// leaseTime is long enough for all pods to be renewed in time at the pace of chores.
func (l *Lot) leaseTime() time.Duration {
	l.mu.Lock()
	defer l.mu.Unlock()
	return shortestLease + time.Duration(len(l.pods))*4*time.Second/choresPerSecond
}

func renewalOf(lease time.Time) time.Time { return time.Now().Add(time.Until(lease) / 3) }

// keepRenewing tells other proxies that the pods are kept, and their owners why they wait.
func (l *Lot) keepRenewing() {
	for l.rest(renewalCheck) {
		for _, p := range l.kept() {
			if l.isDue(p) && l.chores.Wait(l.ctx) == nil && p.Start.Parked() {
				l.renew(p)
			}
		}
	}
}

func (l *Lot) isDue(p *pod) bool {
	l.mu.Lock()
	defer l.mu.Unlock()
	return !p.released && time.Now().After(p.renewAt)
}

func (l *Lot) renew(p *pod) {
	if l.options.Client.Kind == podwatch.Job {
		if l.reviewJob(p); !p.Start.Parked() {
			return
		}
	}
	lease := l.leaseTime()
	_ = send(l.ctx, l.options.Client, p.namespace, p.name, noticePatch(p.uid, l.notice(p.Start.Obstacle(), lease))) // there is time for another
	if !p.Start.Parked() {                                                                                          // the lift may have come first
		_ = unpark(l.ctx, l.options.Client, p.namespace, p.name, p.uid)
	}
	l.mu.Lock()
	defer l.mu.Unlock()
	p.renewAt = renewalOf(time.Now().Add(lease))
}

// Recheck follows a parked create whose pod is not known. The namespace is swept soon, and
// again when that pod can no longer be stored.
func (l *Lot) Recheck(name string) {
	l.mu.Lock()
	if n := l.namespaceLocked(name); n != nil {
		n.settledAt = time.Now().Add(storedWithin)
	}
	l.mu.Unlock()
	l.sweepBy(name, time.Now().Add(sweepAgain))
}

func (l *Lot) sweepBy(name string, at time.Time) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if n := l.namespaceLocked(name); n != nil && at.Before(n.sweepAt) {
		n.sweepAt = at
		l.wakeSweeper()
	}
}

func (l *Lot) wakeSweeper() {
	select {
	case l.sweep <- struct{}{}:
	default:
	}
}

func (l *Lot) keepSweeping() {
	for l.ctx.Err() == nil {
		name, wait := l.nextSweep()
		if wait > 0 {
			select {
			case <-time.After(wait):
			case <-l.sweep:
			case <-l.ctx.Done():
			}
		} else if l.chores.Wait(l.ctx) == nil {
			err := eachParked(l.ctx, l.options.Client, name, l.claim)
			if err != nil && !apierrors.IsForbidden(err) && !apierrors.IsNotFound(err) {
				l.sweepBy(name, time.Now().Add(sweepAgain))
			}
		}
	}
}

// nextSweep returns the namespace that is due first. If that is now, it is taken to be swept.
func (l *Lot) nextSweep() (name string, wait time.Duration) {
	l.mu.Lock()
	defer l.mu.Unlock()
	wait = sweepEvery
	for other, n := range l.namespaces {
		if until := time.Until(n.sweepAt); until < wait {
			name, wait = other, until
		}
	}
	if n := l.namespaces[name]; wait <= 0 {
		if n.sweepAt = n.settledAt; !time.Now().Before(n.sweepAt) {
			n.sweepAt = time.Now().Add(sweepEvery)
		}
	}
	return name, wait
}

// claim takes over a parked pod that is this proxy's own, or whose lease has ended.
func (l *Lot) claim(pod *corev1.Pod) {
	l.mu.Lock()
	p, keeper := l.pods[pod.UID], pod.Annotations[proxyKey]
	kept, own := p != nil && (p.released || !p.Start.Over()), keeper == l.options.Proxy || keeper == l.formerly
	l.mu.Unlock()
	if kept {
		return
	}
	if lease, _ := time.Parse(time.RFC3339, pod.Annotations[leaseKey]); !own && time.Now().Before(lease) {
		l.sweepBy(pod.Namespace, lease.Add(time.Second))
		return
	}
	if !own {
		// Of several proxies that try, the version lets one win.
		change := noticePatch(pod.UID, map[string]string{proxyKey: l.options.Proxy, leaseKey: timestamp(l.leaseTime())})
		change.Metadata.ResourceVersion = pod.ResourceVersion
		if err := send(l.ctx, l.options.Client, pod.Namespace, pod.Name, change); err != nil {
			return
		}
		kind := strings.TrimSuffix(l.resource(), "s")
		l.options.Log.Info("took over a parked "+kind+" whose lease had ended", "namespace", pod.Namespace, kind, pod.Name)
	}
	template := pod.Annotations[templateKey]
	l.options.Adopt(l.ctx, pod, template[:min(len(template), maxTemplateBytes)])
}
