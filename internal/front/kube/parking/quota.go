package parking

import (
	"regexp"
	"slices"
	"strings"
	"time"
	"unique"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
)

// giveWayEvery keeps a caller who is refused again and again from ending every cool-down.
const giveWayEvery = 30 * time.Second

// overQuota is how the API server names the resources that a quota lacks.
var overQuota = regexp.MustCompile(`exceeded quota: \S+, requested: (\S+), used: \S+, limited: (\S+)`)

// GiveWay follows a create that was refused with this message. Parked pods hold quota that failed
// ones would have freed, so those of other templates go if they hold what it lacks.
func (l *Lot) GiveWay(namespace, template, message string) {
	lacking := lackingResources(message)
	if len(lacking) == 0 {
		return
	}
	pods := slices.DeleteFunc(l.kept(), func(p *pod) bool {
		holds := slices.ContainsFunc(strings.Split(p.resources, ","), func(name string) bool { return lacking[corev1.ResourceName(name)] })
		return !holds || p.namespace != namespace || p.Template == template || !p.Start.Parked()
	})
	if len(pods) > 0 && l.mayGiveWay(namespace) {
		for _, p := range pods {
			p.Start.Hurry()
		}
	}
}

func (l *Lot) mayGiveWay(name string) bool {
	l.mu.Lock()
	defer l.mu.Unlock()
	n := l.namespaceLocked(name)
	if n == nil || time.Since(n.gaveWayAt) < giveWayEvery {
		return false
	}
	n.gaveWayAt = time.Now()
	return true
}

// lackingResources is empty for another kind of refusal, and for a pod that an empty quota would refuse too.
func lackingResources(message string) map[corev1.ResourceName]bool {
	match := overQuota.FindStringSubmatch(message)
	if match == nil {
		return nil
	}
	lacking, limits := map[corev1.ResourceName]bool{}, amounts(match[2])
	for name, requested := range amounts(match[1]) {
		if requested.Cmp(limits[name]) > 0 {
			return nil
		}
		for _, prefix := range []string{"requests.", "limits.", "count/"} {
			name = strings.TrimPrefix(name, prefix)
		}
		lacking[corev1.ResourceName(name)] = true
	}
	return lacking
}

// amounts reads "cpu=1,memory=2Gi".
func amounts(list string) map[string]resource.Quantity {
	all := map[string]resource.Quantity{}
	for item := range strings.SplitSeq(list, ",") {
		name, amount, _ := strings.Cut(item, "=")
		all[name], _ = resource.ParseQuantity(amount)
	}
	return all
}

// resourcesOf goes by requests, which the API server has filled in from any limits.
func resourcesOf(pod *corev1.Pod) string {
	names := []string{string(corev1.ResourcePods)}
	for _, container := range slices.Concat(pod.Spec.InitContainers, pod.Spec.Containers) {
		for name := range container.Resources.Requests {
			names = append(names, string(name))
		}
	}
	slices.Sort(names)
	return unique.Make(strings.Join(slices.Compact(names), ",")).Value() // siblings share the bytes
}
