package kube

import "testing"

func TestQuotaOf(t *testing.T) {
	for message, want := range map[string]string{
		`pods "a" is forbidden: exceeded quota: team.cpu, requested: cpu=1, used: cpu=4, limited: cpu=4`: "team.cpu",
		`pods "a-" is forbidden: failed quota: memory: must specify limits.memory for: worker`:           "memory",
		`jobs.batch "a" is forbidden: exceeded quota: jobs, requested: count/jobs.batch=1`:               "jobs",
		`admission webhook "w" denied the request: pods "a" is forbidden: exceeded quota: quoted`:        "",
	} {
		if got := quotaOf(message); got != want {
			t.Errorf("quotaOf(%q) = %q, want %q", message, got, want)
		}
	}
}
