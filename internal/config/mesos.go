package config

import "github.com/rmproxy/rmproxy/internal/admission/blame"

const mesosListenKey = "mesos.listen"

// Mesos is the [mesos] table.
type Mesos struct {
	Listen string
	// Masters are URLs. Without one the front does not run.
	Masters  []string
	Steering blame.Cluster
}

func defaultMesos() Mesos { return Mesos{Listen: "127.0.0.1:7474", Steering: defaultSteering} }

var masterURL = text(`an http or https URL without a path, such as "http://master1:5050"`, validOrigin)

func (m *Mesos) keys() []key {
	return append([]key{
		address.key(mesosListenKey, &m.Listen),
		masterURL.listKey("mesos.masters", &m.Masters),
	}, steeringKeys("mesos", &m.Steering.Failures, &m.Steering.BanFor, &m.Steering.MaxShare)...)
}
