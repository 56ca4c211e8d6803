package rest

import (
	"encoding/json"

	"github.com/rmproxy/rmproxy/internal/front"
)

// A component is the part of a service's component that the proxy reads. A service has
// the same fields.
type component struct {
	Name     string              `json:"name"`
	State    string              `json:"state"`
	Count    json.Number         `json:"number_of_containers"`
	Artifact struct{ ID string } `json:"artifact"`
}

type service struct {
	component
	Components components `json:"components"`
}

type components []component

func (c *components) UnmarshalJSON(data []byte) error { return decodeList(data, (*[]component)(c)) }

// serviceDemand returns false for a request that saves, stops, upgrades or plainly shrinks.
func serviceDemand(route route, body []byte) (demand, bool) {
	var s service
	_ = decodeJSON(body, &s) // to refuse a bad body is the server's job
	d := demand{name: route.service}
	switch {
	case route.kind == createService:
		d.name, d.variant = s.Name, front.Variant(s.artifacts())
		return d, s.State != "STOPPED"
	case route.kind == updateComponent && s.State != "UPGRADING":
		s.Name = route.component
		d.counts = components{s.component}.counts()
	case route.kind == updateService && s.State == "FLEX":
		d.counts = s.Components.counts()
	default:
		return d, s.State == "STARTED"
	}
	return d, d.exceeds(nil)
}

func (c components) counts() map[string]int64 {
	counts := map[string]int64{}
	for _, component := range c {
		// The server takes 2.0 for 2, and refuses a flex with no count.
		count, _ := component.Count.Float64()
		counts[component.Name] = int64(count)
	}
	return counts
}

// artifacts lists those of the service and of its components.
func (s *service) artifacts() (artifacts []string) {
	for _, component := range append(s.Components, s.component) {
		if component.Artifact.ID != "" {
			artifacts = append(artifacts, component.Artifact.ID)
		}
	}
	return artifacts
}
