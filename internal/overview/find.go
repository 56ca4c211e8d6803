package overview

import (
	"cmp"
	"context"
	"fmt"
	"slices"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/rmproxy/rmproxy/internal/admin"
	"github.com/rmproxy/rmproxy/internal/front/kube/podwatch"
	"github.com/rmproxy/rmproxy/internal/inject"
)

const (
	// Flink's and Spark's workers inherit the label by the thousand, so the server leaves them out.
	managers = inject.Label + "," + inject.Label + "!=false,component!=taskmanager,spark-role!=executor"
	gateways = "app.kubernetes.io/name=rmproxy,app.kubernetes.io/component=gateway"
	notEnded = "status.phase!=Succeeded,status.phase!=Failed"

	adminPortName  = "rmproxy-admin"
	noteAnnotation = "rmproxy/note"
)

// A place is where a proxy listens.
type place struct {
	namespace, name string
	uid             types.UID
	port            int32
	// pending says that the pod has not begun to run, and its proxy perhaps neither.
	pending bool
}

func (p place) pod() string { return p.namespace + "/" + p.name }

// find returns the pods that have a proxy, and those that ask for one in vain.
func find(ctx context.Context, client podwatch.Client, namespace string) (found []place, unguarded []admin.Gap, err error) {
	for _, selector := range []string{managers, gateways} {
		// Version 0 is served from the API server's cache. Any other list may read every pod from etcd.
		options := metav1.ListOptions{FieldSelector: notEnded, ResourceVersion: "0"}
		list, err := client.List(ctx, podwatch.Scope{Namespace: namespace, Selector: selector}, options)
		switch {
		case apierrors.IsForbidden(err) && namespace == "":
			return nil, nil, fmt.Errorf("%w\nWith -n NAMESPACE it takes the right to list pods only there", err)
		case err != nil:
			return nil, nil, fmt.Errorf("listing pods: %w", err)
		}
		for i := range list.Items {
			pod := &list.Items[i]
			at := place{pod.Namespace, pod.Name, pod.UID, adminPort(pod), pod.Status.Phase == corev1.PodPending}
			switch {
			case pod.DeletionTimestamp != nil:
			case at.port != 0:
				found = append(found, at)
			case inject.Asks(pod.ObjectMeta) && !inject.IsWorker(inject.Target{Pod: pod}):
				const unseen = "the webhook was not reached when it was made, or it got its label later"
				unguarded = append(unguarded, admin.Gap{Pod: at.pod(), Reason: cmp.Or(pod.Annotations[noteAnnotation], unseen)})
			}
		}
	}
	slices.SortFunc(unguarded, func(a, b admin.Gap) int { return cmp.Compare(a.Pod, b.Pod) })
	return found, unguarded, nil
}

// adminPort is 0 for a pod with no proxy.
func adminPort(pod *corev1.Pod) int32 {
	for _, container := range slices.Concat(pod.Spec.InitContainers, pod.Spec.Containers) {
		for _, port := range container.Ports {
			if port.Name == adminPortName {
				return port.ContainerPort
			}
		}
	}
	return 0
}
