package kube

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/labels"

	"github.com/rmproxy/rmproxy/proxy"
)

// A lookup gets one pod or Job with its creator's rights, in the form that its creator reads.
type lookup struct {
	upstream *upstream
	creator  http.Header // of its request
	target   target
}

var errMayNotGet = errors.New("the caller may not get it")

func (c *create) lookup() lookup {
	return c.front.lookupFor(c.request, target{c.target.kind, c.scope.Namespace, c.podName})
}

func (f *Front) lookupFor(r *http.Request, t target) lookup {
	return lookup{upstream: f.upstream, creator: r.Header, target: t}
}

// get returns a nil pod if the server says that there is none.
func (l lookup) get(ctx context.Context) (*proxy.Answer, *corev1.Pod, error) {
	header := credentials(l.creator)
	if accept, ok := l.creator["Accept"]; ok {
		header["Accept"] = accept
	}
	answer, done, err := l.upstream.ask(ctx, http.MethodGet, header, nil, l.target.path()...)
	if err != nil {
		return nil, nil, err
	}
	defer done()
	switch {
	case answer.Status == http.StatusNotFound:
		return answer, nil, nil
	case answer.Status == http.StatusForbidden:
		return nil, nil, errMayNotGet
	case answer.Status != http.StatusOK:
		return nil, nil, fmt.Errorf("getting the pod: status %d", answer.Status)
	}
	pod, err := decodeStored(l.target.kind, answer)
	return answer, pod, err
}

// confirm returns the pod only if the server says that it exists, to the caller or else to the proxy.
func (l lookup) confirm(ctx context.Context) *corev1.Pod {
	_, found, err := l.get(ctx)
	if err != nil {
		ctx, cancel := context.WithTimeout(ctx, askTimeout)
		defer cancel()
		found, _, _ = l.upstream.own.Of(l.target.kind).Find(ctx, l.target.namespace, l.target.name)
	}
	return found
}

// storedSince measures the pod's age on the server's clock, which need not agree with ours.
func storedSince(pod *corev1.Pod, answer *proxy.Answer, since time.Time) bool {
	serverNow, err := http.ParseTime(answer.Header.Get("Date"))
	// Both of the server's times are cut to whole seconds.
	return err == nil && serverNow.Sub(pod.CreationTimestamp.Time) <= time.Since(since)+time.Second
}

// madeFrom reports whether a stored pod has all that tells the sent one from a
// namesake. Admission may have added labels and containers. A body that could not be read made none.
func madeFrom(stored, sent *corev1.Pod) bool {
	if stored.Name != sent.Name || len(sent.Spec.Containers) == 0 || stored.DeletionTimestamp != nil ||
		!labels.ValidatedSetSelector(sent.Labels).Matches(labels.Set(stored.Labels)) {
		return false
	}
	essence := func(c *corev1.Container) string {
		return fmt.Sprintf("%q%q%q%q", c.Name, c.Image, c.Command, c.Args)
	}
	has := map[string]bool{}
	for _, container := range slices.Concat(stored.Spec.InitContainers, stored.Spec.Containers) {
		has[essence(&container)] = true
	}
	for _, container := range slices.Concat(sent.Spec.InitContainers, sent.Spec.Containers) {
		if !has[essence(&container)] {
			return false
		}
	}
	return true
}
