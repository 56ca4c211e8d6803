package kube

import "regexp"

// quotaRefusal is how the API server's ResourceQuota plugin words one.
var quotaRefusal = regexp.MustCompile(`^\S+ (?:"[^"]*" )?is forbidden: (?:exceeded quota: |failed quota: |status unknown for quota: )([a-z0-9.-]+)`)

// quotaOf names the quota that a refusal is for, or returns "".
func quotaOf(message string) string {
	if match := quotaRefusal.FindStringSubmatch(message); match != nil {
		return match[1]
	}
	return ""
}
