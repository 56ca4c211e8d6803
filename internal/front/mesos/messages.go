package mesos

import (
	"net/http"
	"time"
)

// The types below are what the front reads of Mesos' messages, with the names of their JSON form.

const (
	acceptCall = "ACCEPT"
	reviveCall = "REVIVE"
)

// A codec reads and writes one of the API's two encodings. What it cannot read is left empty: the
// master judges calls, and the framework events.
type codec interface {
	mediaType() string
	// callType needs only the first bytes of a call.
	callType(head []byte) string
	readCall(body []byte) call
	readEvent(record []byte) event
	// keepOffers returns an OFFERS event with only the offers for which keep is true. It may reuse record.
	keepOffers(record []byte, keep []bool) []byte
	decline(frameworkID string, offers []id, refuseFor time.Duration) []byte
}

func codecOf(header http.Header) codec {
	if header.Get("Content-Type") == (protobufCodec{}).mediaType() {
		return protobufCodec{}
	}
	return jsonCodec{}
}

type id struct {
	Value string `json:"value"`
}

type call struct {
	Subscribe struct {
		FrameworkInfo frameworkInfo `json:"framework_info"`
	} `json:"subscribe"`
	Accept struct {
		Operations []operation `json:"operations"`
	} `json:"accept"`
}

type frameworkInfo struct {
	ID              id      `json:"id"`
	Name            string  `json:"name"`
	FailoverTimeout float64 `json:"failover_timeout"`
}

type operation struct {
	Launch struct {
		Tasks []taskInfo `json:"task_infos"`
	} `json:"launch"`
	LaunchGroup struct {
		Group struct {
			Tasks []taskInfo `json:"tasks"`
		} `json:"task_group"`
	} `json:"launch_group"`
}

type taskInfo struct {
	Name      string    `json:"name"`
	ID        id        `json:"task_id"`
	Agent     id        `json:"agent_id"`
	Container container `json:"container"`
	Executor  struct {
		Container container `json:"container"`
	} `json:"executor"`
}

type container struct {
	Docker struct {
		Image string `json:"image"`
	} `json:"docker"`
	Mesos struct {
		Image struct {
			Docker struct {
				Name string `json:"name"`
			} `json:"docker"`
		} `json:"image"`
	} `json:"mesos"`
}

type event struct {
	Subscribed struct {
		FrameworkID      id      `json:"framework_id"`
		HeartbeatSeconds float64 `json:"heartbeat_interval_seconds"`
	} `json:"subscribed"`
	Offers struct {
		Offers []offer `json:"offers"`
	} `json:"offers"`
	Update struct {
		Status taskStatus `json:"status"`
	} `json:"update"`
}

type offer struct {
	ID       id     `json:"id"`
	Agent    id     `json:"agent_id"`
	Hostname string `json:"hostname"`
}

type taskStatus struct {
	Task    id     `json:"task_id"`
	State   string `json:"state"`
	Source  string `json:"source"`
	Reason  string `json:"reason"`
	Message string `json:"message"`
	Healthy *bool  `json:"healthy"`
}
