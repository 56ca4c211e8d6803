package config

import (
	"math"
	"net/url"
	"slices"
	"strings"
	"time"

	"github.com/pelletier/go-toml/v2/unstable"
)

// The keys that hold routes.
const (
	schedulerKey = "yarn.scheduler"
	restKey      = "yarn.rest"
)

// YARN is the [yarn] table.
type YARN struct {
	// Scheduler and REST have a route for each ResourceManager. The upstream is
	// HOST:PORT in the first and a URL in the second.
	Scheduler, REST []Route
	// TokenFile is empty for the file of the container that the proxy runs in.
	TokenFile string
	Settings  SchedulerSettings
}

// SchedulerSettings are the keys of [yarn] that the scheduler front acts on.
type SchedulerSettings struct {
	NodeFailures      int
	BlacklistFor      time.Duration
	MaxBlacklisted    float64
	FailOnBudget      bool
	RestartUnreplaced bool
	MaxAttempts       int
}

// A Route is a listener and the server behind it.
type Route struct {
	// Listen is empty if the file leaves it to Config.Private.
	Listen   string
	Upstream string
}

func defaultYARN() YARN {
	return YARN{Settings: SchedulerSettings{
		NodeFailures: defaultNodeFailures, BlacklistFor: defaultBlacklistFor, MaxBlacklisted: defaultMaxBlacklisted, MaxAttempts: 1,
	}}
}

func (y *YARN) keys() []key {
	return slices.Concat([]key{
		routesKey(schedulerKey, remoteAddress, &y.Scheduler),
		routesKey(restKey, remoteURL, &y.REST),
		filePath.key("yarn.token_file", &y.TokenFile),
	}, steeringKeys("yarn", &y.Settings.NodeFailures, &y.Settings.BlacklistFor, &y.Settings.MaxBlacklisted), []key{
		either("block", "fail").key("yarn.on_budget", &y.Settings.FailOnBudget),
		either("report", "restart").key("yarn.on_unreplaced", &y.Settings.RestartUnreplaced),
		integer(1, math.MaxInt32).key("yarn.max_attempts", &y.Settings.MaxAttempts),
	})
}

var (
	remoteAddress = text(`"HOST:PORT" of the ResourceManager's scheduler, such as "rm1:8030"`, validRemote)
	remoteURL     = text(`an http or https URL without a path, such as "http://rm1:8088"`, validOrigin)
)

func validOrigin(s string) bool {
	u, err := url.Parse(s)
	return err == nil && validURL(s) && strings.TrimSuffix(s, "/") == u.Scheme+"://"+u.Host
}

// validRemote reports whether an address can be dialled.
func validRemote(s string) bool {
	host, port, _ := splitAddress(s)
	return validAddress(s) && host != "" && port != 0
}

// routesKey returns a key that holds an array of routes, whose upstreams have the given form.
func routesKey(name string, upstream form[string], dst *[]Route) key {
	read := func(table *node, route *Route) []problem {
		if table.kind != unstable.Table {
			return []problem{table.mismatch("a table with listen and upstream")}
		}
		var r report
		found := readTable(&r, table, []key{address.key("listen", &route.Listen), upstream.key("upstream", &route.Upstream)})
		if found["upstream"] == nil {
			r.add(problem{table.line, table.path() + ".upstream", "missing, want " + upstream.want})
		}
		return r.problems
	}
	format := func(route Route) string {
		fields := "upstream = " + upstream.format(route.Upstream)
		if route.Listen != "" {
			fields = "listen = " + address.format(route.Listen) + ", " + fields
		}
		return "{ " + fields + " }"
	}
	return arrayKey(name, "[{ listen = ..., upstream = ... }], or [["+name+"]] in double brackets", dst, read, format)
}
