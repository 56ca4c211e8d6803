package sidecar

import (
	"context"
	"encoding/json"
	"fmt"
	"log/slog"
	"sync"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/rmproxy/rmproxy/internal/front/kube/explain"
	"github.com/rmproxy/rmproxy/internal/front/kube/podwatch"
)

const (
	gaveUpAnnotation = "rmproxy/gave-up"
	giveUpTimeout    = 10 * time.Second
)

// A driverPod is the pod that the proxy shares with a Spark driver.
type driverPod struct {
	client          podwatch.Client
	namespace, name string
	log             *slog.Logger
	announce        sync.Once
}

// end has the kubelet fail the pod, which stays for its logs. No container can signal another.
func (d *driverPod) end(ctx context.Context, cause string) error {
	ctx, cancel := context.WithTimeout(ctx, giveUpTimeout)
	defer cancel()
	pod, _, err := d.client.Find(ctx, d.namespace, d.name)
	if err != nil {
		return err
	}
	if !isJob(pod) {
		d.log.Warn("the pod is not one that runs to an end, so its driver goes on waiting")
		return nil
	}
	d.announce.Do(func() { // before the proxy ends with its pod
		_ = d.client.REST.Post().Namespace(d.namespace).Resource("events").Body(gaveUpEvent(pod, cause)).Do(ctx) // the right is optional
	})
	err = d.expire(ctx, cause)
	if apierrors.IsForbidden(err) { // Spark can do without the right to patch, but not without this one
		d.log.Warn("cannot fail the pod, so it is deleted", "cause", explain.Error(err))
		err = d.client.REST.Delete().Namespace(d.namespace).Resource("pods").Name(d.name).Do(ctx).Error()
	}
	return err
}

// isJob tells a pod that would have ended with its driver from a notebook's or a server's.
func isJob(pod *corev1.Pod) bool {
	owner := metav1.GetControllerOfNoCopy(pod)
	return pod.Spec.RestartPolicy == corev1.RestartPolicyNever || owner != nil && owner.Kind == "Job"
}

func (d *driverPod) expire(ctx context.Context, cause string) error {
	annotations, err := json.Marshal(map[string]string{gaveUpAnnotation: cause})
	if err != nil {
		return err
	}
	patch := fmt.Appendf(nil, `{"metadata":{"annotations":%s},"spec":{"activeDeadlineSeconds":1}}`, annotations)
	return d.client.REST.Patch(types.MergePatchType).Namespace(d.namespace).Resource("pods").Name(d.name).Body(patch).Do(ctx).Error()
}

func gaveUpEvent(pod *corev1.Pod, cause string) *corev1.Event {
	now := metav1.Now()
	return &corev1.Event{
		ObjectMeta:     metav1.ObjectMeta{Namespace: pod.Namespace, GenerateName: pod.Name + "-rmproxy-"},
		InvolvedObject: corev1.ObjectReference{APIVersion: "v1", Kind: "Pod", Namespace: pod.Namespace, Name: pod.Name, UID: pod.UID},
		Type:           corev1.EventTypeWarning, Reason: "GaveUp", Message: cause,
		Source: corev1.EventSource{Component: "rmproxy"}, FirstTimestamp: now, LastTimestamp: now, Count: 1,
	}
}
