package admission

import "time"

// Health is the mode that the proxy is in, and what it has to go on without.
type Health struct {
	// Observing says that refusals are only counted.
	Observing              bool
	ReloadError            string
	WatchesUp, WatchesDown int
	StateError             string
	// Bypass names the likely setting, once workers have appeared that did not pass the proxy.
	Bypass string
	// Standby says that this is a gateway's pod that decides nothing. InCharge names the one that does.
	Standby  bool
	InCharge string
	// Fleet is nil if there is no fleet limit.
	Fleet *FleetStatus
}

// FleetStatus is a fleet at one moment. Its JSON form is part of the admin API.
type FleetStatus struct {
	Name         string  `json:"name"`
	Rate         float64 `json:"rate"`
	Burst        int     `json:"burst"`
	FallbackRate float64 `json:"fallback_rate"`
	// Shared is false while FallbackRate is in force, and Cause then says why.
	Shared bool   `json:"shared"`
	Cause  string `json:"cause,omitempty"`

	// Proxies is their number as the store last counted it, or 0 if it never has.
	Proxies int `json:"proxies"`
	// News names nodes, so it is for trusted callers.
	News News `json:"news,omitzero"`

	FleetCounts `json:"-"`
}

// FleetCounts are totals since the fleet was opened.
type FleetCounts struct {
	SharedTokens, FallbackTokens int
	Fallbacks                    int
	// Calls are those for tokens, and CallTime is how long they were waited for.
	Calls    int
	CallTime time.Duration
}
