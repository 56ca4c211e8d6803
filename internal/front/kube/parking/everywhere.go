package parking

import (
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
)

// NoticeEverywhere is Notice for each namespace that has a parked pod now. It tries until the server answers.
func (l *Lot) NoticeEverywhere() {
	for {
		err := eachParked(l.ctx, l.options.Client, "", func(pod *corev1.Pod) { l.Notice(pod.Namespace) })
		if err == nil || apierrors.IsForbidden(err) || !l.rest(sweepAgain) {
			return
		}
	}
}
