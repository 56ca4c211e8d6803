// Package wire reads and edits protobuf messages without their schemas.
package wire

import (
	"bytes"
	"errors"
	"hash/maphash"
	"iter"
	"math"
	"slices"

	"google.golang.org/protobuf/encoding/protowire"
)

var errGarbled = errors.New("garbled protobuf message")

// A Message is a protobuf message, kept as bytes so that unknown fields survive and absent
// ones stay absent. Two in a row make one. What is read from it shares its memory.
type Message []byte

// A Number names a field.
type Number = protowire.Number

// A Field is one field of a message.
type Field struct {
	Number Number
	Raw    Message // tag and value
	Bytes  []byte  // nil unless the value is length-prefixed
	kind   protowire.Type
	varint uint64
}

// cutField returns the first field of b, which has no Raw if it is not whole.
func cutField(b []byte) (f Field) {
	number, kind, tag := protowire.ConsumeTag(b)
	n := -1
	switch {
	case tag < 0, kind == protowire.StartGroupType: // No front has groups, and they nest without limit.
	case kind == protowire.VarintType:
		f.varint, n = protowire.ConsumeVarint(b[tag:])
	case kind == protowire.BytesType:
		f.Bytes, n = protowire.ConsumeBytes(b[tag:])
	default:
		n = protowire.ConsumeFieldValue(number, kind, b[tag:])
	}
	if n < 0 {
		return Field{}
	}
	return Field{number, slices.Clip(b[:tag+n]), slices.Clip(f.Bytes), kind, f.varint}
}

// Message is empty if the field holds none.
func (f Field) Message() Message {
	m, _ := Parse(f.Bytes)
	return m
}

// Parse checks that b consists of whole fields.
func Parse(b []byte) (Message, error) {
	size := 0
	for f := range Message(b).Fields {
		size += len(f.Raw)
	}
	if size < len(b) {
		return nil, errGarbled
	}
	return b, nil
}

// Cut splits a length-prefixed message off b.
func Cut(b []byte) (m Message, rest []byte, err error) {
	m, n := protowire.ConsumeBytes(b)
	if n < 0 {
		return nil, nil, errGarbled
	}
	m, err = Parse(m)
	return m, b[n:], err
}

// Fields is an iterator over the fields of m, as far as they are whole.
func (m Message) Fields(yield func(Field) bool) {
	for f := cutField(m); f.Raw != nil && yield(f); f = cutField(m) {
		m = m[len(f.Raw):]
	}
}

// Repeated yields the length-prefixed fields of one number.
func (m Message) Repeated(number Number) iter.Seq[Field] {
	return func(yield func(Field) bool) {
		m.Fields(func(f Field) bool { return f.Number != number || f.Bytes == nil || yield(f) })
	}
}

// last returns the field that counts when one that is not repeated comes twice.
func (m Message) last(number Number, kind protowire.Type) (last Field) {
	for f := range m.Fields {
		if f.Number == number && f.kind == kind {
			last = f
		}
	}
	return last
}

// Uint returns a varint field, and whether it is there.
func (m Message) Uint(number Number) (uint64, bool) {
	f := m.last(number, protowire.VarintType)
	return f.varint, f.Raw != nil
}

// Int returns a varint field, or else absent.
func (m Message) Int(number Number, absent int64) int64 {
	if v, ok := m.Uint(number); ok {
		return int64(v)
	}
	return absent
}

// Float returns a double field, or 0.
func (m Message) Float(number Number) float64 {
	f := m.last(number, protowire.Fixed64Type)
	bits, _ := protowire.ConsumeFixed64(f.Raw[max(len(f.Raw)-8, 0):])
	return math.Float64frombits(bits)
}

// Bytes returns a length-prefixed field, or nil if it is absent.
func (m Message) Bytes(number Number) []byte { return m.last(number, protowire.BytesType).Bytes }

// Text is Bytes as a string.
func (m Message) Text(number Number) string { return string(m.Bytes(number)) }

// Message returns a nested message, which is empty if it is absent or garbled.
func (m Message) Message(number Number) Message { return m.last(number, protowire.BytesType).Message() }

// Filter returns a copy of m with only the fields that keep accepts. It is never nil.
func (m Message) Filter(keep func(Field) bool) Message {
	kept := make(Message, 0, len(m))
	for f := range m.Fields {
		if keep(f) {
			kept = append(kept, f.Raw...)
		}
	}
	return kept
}

// Select is Filter for a few small fields of a message that may be large.
func (m Message) Select(keep func(Field) bool) (kept Message) {
	for f := range m.Fields {
		if keep(f) {
			kept = append(kept, f.Raw...)
		}
	}
	return kept
}

// A FieldSet knows fields again by their hashes, so that a large message need not be kept.
type FieldSet []uint64 // in order

var fieldSeed = maphash.MakeSeed()

// With adds the fields of m. Like append, it may reuse s.
func (s FieldSet) With(m Message) FieldSet {
	for f := range m.Fields {
		s = append(s, maphash.Bytes(fieldSeed, f.Raw))
	}
	slices.Sort(s)
	return s
}

// Lacks reports whether the set has no exact copy of f.
func (s FieldSet) Lacks(f Field) bool {
	_, found := slices.BinarySearch(s, maphash.Bytes(fieldSeed, f.Raw))
	return !found
}

// Without returns the fields of m of which other has no exact copy.
func (m Message) Without(other Message) Message {
	if len(m) == 0 {
		return nil
	}
	return m.Filter(FieldSet{}.With(other).Lacks)
}

// Edits are the replacements for some fields of a message, by their offsets. An empty one removes its field.
type Edits map[int]Message

// Edit returns the replacements that edit makes, where they differ from their fields.
func (m Message) Edit(edit func(Field) Message) Edits {
	edits, offset := Edits{}, 0
	for f := range m.Fields {
		if replacement := edit(f); !bytes.Equal(replacement, f.Raw) {
			edits[offset] = replacement
		}
		offset += len(f.Raw)
	}
	return edits
}

// Apply returns an edited copy of m, or m itself if there are no edits.
func (e Edits) Apply(m Message) Message {
	if len(e) == 0 {
		return m
	}
	size := len(m)
	for _, replacement := range e {
		size += len(replacement)
	}
	edited, offset := make(Message, 0, size), 0
	for f := range m.Fields {
		replacement, ok := e[offset]
		if offset += len(f.Raw); !ok {
			replacement = f.Raw
		}
		edited = append(edited, replacement...)
	}
	return edited
}

// WithInt returns a copy of m with a varint field set.
func (m Message) WithInt(number Number, v int64) Message {
	m = m.Filter(func(f Field) bool { return f.Number != number })
	return protowire.AppendVarint(protowire.AppendTag(m, number, protowire.VarintType), uint64(v))
}

// WithBytes returns a copy of m with a length-prefixed field set.
func (m Message) WithBytes(number Number, v []byte) Message {
	return m.Filter(func(f Field) bool { return f.Number != number }).Append(number, v)
}

// Append adds a length-prefixed field to those of its number. Like append, it may reuse m.
func (m Message) Append(number Number, v []byte) Message {
	return protowire.AppendBytes(protowire.AppendTag(m, number, protowire.BytesType), v)
}

// AppendFloat is Append for a double.
func (m Message) AppendFloat(number Number, v float64) Message {
	return protowire.AppendFixed64(protowire.AppendTag(m, number, protowire.Fixed64Type), math.Float64bits(v))
}
