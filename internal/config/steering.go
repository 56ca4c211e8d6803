package config

import (
	"math"
	"time"

	"github.com/rmproxy/rmproxy/internal/admission/blame"
)

// The defaults of the keys that say when a node is avoided, in each front's table.
const (
	defaultNodeFailures   = 2
	defaultBlacklistFor   = 5 * time.Minute
	defaultMaxBlacklisted = 0.25
)

var defaultSteering = blame.Cluster{Failures: defaultNodeFailures, BanFor: defaultBlacklistFor, MaxShare: defaultMaxBlacklisted}

func steeringKeys(table string, nodeFailures *int, blacklistFor *time.Duration, maxBlacklisted *float64) []key {
	return []key{
		integer(1, math.MaxInt).key(table+".node_failures", nodeFailures),
		duration.key(table+".blacklist_for", blacklistFor),
		ratio.key(table+".max_blacklisted", maxBlacklisted),
	}
}
