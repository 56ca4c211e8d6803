package podedit

import (
	"bytes"
	"encoding/json"
	"errors"
	"maps"
	"slices"
	"sync"

	"github.com/go-json-experiment/json/jsontext"
	corev1 "k8s.io/api/core/v1"
)

// A change makes a member's new value from its old one, which is nil if it is absent or null.
type change func(old []byte) ([]byte, error)

// applyToJSON goes through the whole body once for the metadata and once for the spec.
func (a Additions) applyToJSON(body []byte) ([]byte, error) {
	metadata := slices.Concat(in("labels", putting(a.Labels)), in("annotations", putting(a.Annotations)))
	if a.ResourceVersion != "" {
		metadata = append(metadata, putting(map[string]string{"resourceVersion": a.ResourceVersion})...)
	}
	var spec []change
	if a.Gate != "" {
		spec = append(spec, at("schedulingGates", appending(corev1.PodSchedulingGate{Name: a.Gate})))
	}
	if a.Preference != nil {
		spec = append(spec, at("affinity", at("nodeAffinity", at("preferredDuringSchedulingIgnoredDuringExecution", appending(*a.Preference)))))
	}
	if a.Suspend {
		spec = append(spec, at("suspend", func([]byte) ([]byte, error) { return []byte("true"), nil }))
	}
	return inTurn(slices.Concat(in("metadata", metadata), in("spec", spec)))(body)
}

func at(member string, c change) change {
	return func(object []byte) ([]byte, error) { return splice(object, member, c) }
}

// in makes changes to a member, and does not make the member for none.
func in(member string, changes []change) []change {
	if len(changes) == 0 {
		return nil
	}
	return []change{at(member, inTurn(changes))}
}

func inTurn(changes []change) change {
	return func(value []byte) (_ []byte, err error) {
		for _, change := range changes {
			if value, err = change(value); err != nil {
				return nil, err
			}
		}
		return value, nil
	}
}

func putting(entries map[string]string) (changes []change) {
	for _, key := range slices.Sorted(maps.Keys(entries)) {
		changes = append(changes, at(key, func([]byte) ([]byte, error) { return json.Marshal(entries[key]) }))
	}
	return changes
}

func appending[T corev1.PodSchedulingGate | corev1.PreferredSchedulingTerm](element T) change {
	return func(list []byte) ([]byte, error) {
		if list == nil {
			list = []byte("[]")
		}
		if list[0] != '[' {
			return nil, errors.New("not a list")
		}
		encoded, err := json.Marshal(element)
		return insertLast(list, len(list)-1, encoded), err
	}
}

var decoders = sync.Pool{New: func() any { return new(jsontext.Decoder) }}

// splice changes one member of an object, makes either as needed, and leaves every other byte as it is.
func splice(value []byte, wanted string, change change) ([]byte, error) {
	if value == nil {
		value = []byte("{}")
	}
	decoder := decoders.Get().(*jsontext.Decoder)
	defer decoders.Put(decoder)
	decoder.Reset(bytes.NewBuffer(value))
	if token, err := decoder.ReadToken(); err != nil || token.Kind() != '{' {
		return nil, errors.New("not an object")
	}
	from, to := 0, 0
	for decoder.PeekKind() != '}' { // to the end, so that a repeated name is an error
		name, err := decoder.ReadToken()
		found := err == nil && name.String() == wanted
		member, memberErr := decoder.ReadValue()
		if err := errors.Join(err, memberErr); err != nil {
			return nil, err
		}
		if found {
			to = int(decoder.InputOffset())
			from = to - len(member)
		}
	}
	var old []byte
	if from < to && value[from] != 'n' {
		old = value[from:to]
	}
	changed, err := change(old)
	if from < to {
		return slices.Concat(value[:from], changed, value[to:]), err
	}
	name, nameErr := json.Marshal(wanted)
	_, endErr := decoder.ReadToken()
	return insertLast(value, int(decoder.InputOffset())-1, slices.Concat(name, []byte(":"), changed)), errors.Join(err, nameErr, endErr)
}

// insertLast adds an element to the list or object whose closing bracket is at end.
func insertLast(value []byte, end int, element []byte) []byte {
	comma := []byte(",")
	if len(bytes.TrimSpace(value[:end])) == 1 {
		comma = nil
	}
	return slices.Concat(value[:end], comma, element, value[end:])
}
