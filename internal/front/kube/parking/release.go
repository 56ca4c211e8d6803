package parking

import (
	"context"
	"errors"
	"fmt"
	"io"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"github.com/rmproxy/rmproxy/internal/front/kube/podwatch"
)

// Release frees a workload's parked pods and Jobs, or with "" all in the namespace, whichever
// proxy keeps them. It names each on out, and returns their number.
func Release(ctx context.Context, client podwatch.Client, namespace, workload string, out io.Writer) (released int, err error) {
	var errs, unlisted []error
	var sawPods bool
	for _, kind := range podwatch.Kinds {
		scope := podwatch.Scope{Namespace: namespace}
		if kind == podwatch.Pod { // a Job's manager may have written its own labels over the mark
			scope.Selector = label
		}
		err := each(ctx, client.Of(kind), scope, looksParked, func(pod *corev1.Pod) {
			if workload != "" && pod.Annotations[workloadKey] != workload {
				return
			}
			name := pod.Namespace + "/" + pod.Name
			if kind == podwatch.Job {
				name = "Job " + name
			}
			if err := unpark(ctx, client.Of(kind), pod.Namespace, pod.Name, pod.UID); err != nil {
				errs = append(errs, fmt.Errorf("releasing %s: %w", name, err))
				return
			}
			released++
			_, err := fmt.Fprintf(out, "released %s\n", name)
			errs = append(errs, err)
		})
		sawPods = sawPods || kind == podwatch.Pod && err == nil
		if err != nil && (kind == podwatch.Pod || !apierrors.IsNotFound(err)) { // a server may have no Jobs
			unlisted = append(unlisted, fmt.Errorf("listing parked %s: %w", kind.Resource(), err))
		}
	}
	if len(unlisted) == 1 && apierrors.IsForbidden(unlisted[0]) && (sawPods || released > 0) { // many accounts have rights on one kind alone
		_, unlisted[0] = fmt.Fprintf(out, "skipped %v\n", unlisted[0])
	}
	return released, errors.Join(append(errs, unlisted...)...)
}

func looksParked(pod *corev1.Pod) bool {
	return podwatch.Gated(pod) || pod.Labels[label] == "" && pod.Annotations[proxyKey] != ""
}
