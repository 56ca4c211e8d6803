package mesos

import (
	"bytes"
	"encoding/json"
	"fmt"
	"strings"
	"time"
)

type jsonCodec struct{}

func (jsonCodec) mediaType() string { return "application/json" }

// callType knows a call by its type or, since that may come last, by the member that holds its details.
func (jsonCodec) callType(head []byte) string {
	decoder := json.NewDecoder(bytes.NewReader(head))
	if _, err := decoder.Token(); err != nil {
		return ""
	}
	for likely := ""; ; {
		token, _ := decoder.Token()
		name, isName := token.(string)
		if !isName {
			return likely
		}
		var value json.RawMessage
		err := decoder.Decode(&value)
		switch kind := strings.ToUpper(name); {
		case name == "type" && err == nil:
			return strings.Trim(string(value), `"`)
		case (kind == acceptCall || kind == reviveCall) && string(value) != "null":
			likely = kind
		}
		if err != nil {
			return likely
		}
	}
}

func (jsonCodec) readCall(body []byte) (c call) {
	_ = json.Unmarshal(body, &c)
	return c
}

func (jsonCodec) readEvent(record []byte) (e event) {
	_ = json.Unmarshal(record, &e)
	return e
}

func (jsonCodec) keepOffers(record []byte, keep []bool) []byte {
	var all struct {
		Offers struct {
			Offers []json.RawMessage `json:"offers"`
		} `json:"offers"`
	}
	_ = json.Unmarshal(record, &all)
	kept := record[:0]
	kept = append(kept, `{"offers":{"offers":[`...)
	for i, offer := range all.Offers.Offers {
		if i < len(keep) && keep[i] {
			kept = append(append(kept, offer...), ',')
		}
	}
	return append(bytes.TrimSuffix(kept, []byte(",")), `]},"type":"OFFERS"}`...)
}

func (jsonCodec) decline(frameworkID string, offers []id, refuseFor time.Duration) []byte {
	framework, _ := json.Marshal(id{frameworkID})
	ids, _ := json.Marshal(offers)
	return fmt.Appendf(nil, `{"type":"DECLINE","framework_id":%s,"decline":{"offer_ids":%s,"filters":{"refuse_seconds":%g}}}`,
		framework, ids, refuseFor.Seconds())
}
