package podwatch

import (
	"context"
	"errors"
	"sync/atomic"
	"time"

	"golang.org/x/sync/semaphore"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/wait"
	"k8s.io/apimachinery/pkg/watch"

	"github.com/rmproxy/rmproxy/internal/front"
)

const (
	// A watch that outlasts its span by watchSlack is on a dead link: HTTP/1.1 has no pings to show that sooner.
	watchSlack = 5 * time.Second
	// steadyAfter is how long a watch must last for the pauses to begin anew.
	steadyAfter = 15 * time.Second
	// maxForbiddenPause is long, as rights that are missing tend to stay so.
	maxForbiddenPause = 30 * time.Second
)

var (
	errWatchSilent = front.OwnError(errors.New("the watch went silent"))
	errWatchCut    = front.OwnError(errors.New("the watch ended early"))
)

// A Loop lists and watches the pods of one scope. Its functions are called from Step.
//
// It is not an informer, which would keep every pod, hide whether its link is alive,
// and after a break skip to the present, past pods that failed and were deleted.
type Loop struct {
	Client Client
	Scope  Scope
	// Span is when the server is asked to end each watch.
	Span               time.Duration
	MinPause, MaxPause time.Duration
	// NewsOnly is for one who needs fresh news, for which no list or replay makes up. A watch
	// that is cut then resumes with no list, and one that fails right after a list is blindness.
	NewsOnly bool
	// Backlogs, which is needed unless NewsOnly is set, bounds the loops that replay at one time.
	Backlogs *semaphore.Weighted

	// List reads the present, and returns its version.
	List func(context.Context) (version string, err error)
	// See takes one piece of news. late says that it is replayed.
	See func(ctx context.Context, kind watch.EventType, pod *corev1.Pod, late bool) error
	// Sighted is called for each watch that opens, and Blinded for each sign that news is being lost.
	Sighted func()
	Blinded func(cause error)

	version atomic.Pointer[string] // of the last news that has been seen; nil if there is none to resume from
	// rewoundFrom is how far an earlier process had come. Until the first list, version may be older.
	rewoundFrom atomic.Pointer[string]
	synced      bool // the next watch may resume with no list
	pause       time.Duration
}

// Step runs one watch, after a list if the last one did not end as it should.
func (l *Loop) Step(ctx context.Context) {
	began, listed := time.Now(), !l.synced
	if listed {
		if err := l.sync(ctx); err != nil {
			l.loseSight(ctx, err)
			l.rest(ctx, err)
			return
		}
	}
	err := l.watch(ctx, l.Span, nil)
	l.synced = err == nil || l.NewsOnly && errors.Is(err, errWatchCut)
	if time.Since(began) >= steadyAfter {
		l.pause = 0
	}
	if err == nil {
		return
	}
	// Servers restart and versions expire. That is blindness only if a fresh start fails too.
	if errors.Is(err, errWatchSilent) || apierrors.IsForbidden(err) || l.NewsOnly && listed && !l.synced {
		l.loseSight(ctx, err)
	}
	l.rest(ctx, err)
}

// sync replays what was missed, if the server still has it, and then lists.
func (l *Loop) sync(ctx context.Context) error {
	if l.resumeFrom() != "" && !l.NewsOnly {
		_, _ = l.replay(ctx) // the list will show what is wrong
	}
	version, err := l.List(ctx)
	if err == nil {
		l.version.Store(&version)
		l.rewoundFrom.Store(nil)
	}
	return err
}

// watch returns nil if the server ended it on time. replay is nil unless it is one.
func (l *Loop) watch(ctx context.Context, span time.Duration, replay *replay) error {
	began := time.Now()
	ctx, cancel := context.WithTimeout(ctx, span+min(span, watchSlack))
	defer cancel()
	stream, err := l.Client.request(l.Scope, metav1.ListOptions{
		Watch: true, ResourceVersion: l.resumeFrom(), AllowWatchBookmarks: true, TimeoutSeconds: new(int64(span / time.Second)),
	}).Watch(ctx)
	if err == nil {
		if replay == nil {
			l.Sighted()
		} else {
			replay.opened()
		}
		err = l.read(ctx, stream, replay)
	}
	// client-go makes most broken streams look like finished ones, so go by the time.
	switch {
	case ctx.Err() != nil:
		return errWatchSilent
	case err == nil && time.Since(began) < max(span-time.Second, replaySpan):
		return errWatchCut
	}
	return err
}

func (l *Loop) read(ctx context.Context, stream watch.Interface, replay *replay) error {
	defer stream.Stop()
	for event := range stream.ResultChan() {
		pod, ok := event.Object.(*corev1.Pod)
		if !ok {
			return apierrors.FromObject(event.Object)
		}
		if event.Type != watch.Bookmark {
			if err := l.See(ctx, event.Type, pod, replay != nil); err != nil {
				return err
			}
		}
		if l.version.Store(new(pod.ResourceVersion)); replay != nil {
			replay.heard()
		}
	}
	return nil
}

func (l *Loop) resumeFrom() string { return load(&l.version) }

func load(stored *atomic.Pointer[string]) string {
	if version := stored.Load(); version != nil {
		return *version
	}
	return ""
}

func (l *Loop) loseSight(ctx context.Context, cause error) {
	l.Client.Transport.CloseIdleConnections() // they may be as dead
	if ctx.Err() == nil {
		l.Blinded(cause)
	}
}

func (l *Loop) rest(ctx context.Context, cause error) {
	limit := l.MaxPause
	if apierrors.IsForbidden(cause) {
		limit = max(limit, maxForbiddenPause)
	}
	l.pause = min(max(2*l.pause, l.MinPause), limit)
	select {
	case <-time.After(wait.Jitter(l.pause, 0.25)):
	case <-ctx.Done():
	}
}
