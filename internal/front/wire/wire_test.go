package wire

import (
	"slices"
	"testing"
)

func TestParseRefusesWhatIsNotWholeFields(t *testing.T) {
	for name, b := range map[string]string{
		"half a tag": "\xff", "short value": "\x0a\x02x", "short fixed32": "\x0d\x00",
		"group": "\x0b\x0c", "end of a group": "\x0c", "unknown type": "\x0e", "bad tail": "\x08\x01\x00",
	} {
		if m, err := Parse([]byte(b)); err == nil {
			t.Errorf("%s: parsed as %q", name, m)
		}
	}
}

func TestTheLastFieldOfTheRightTypeCounts(t *testing.T) {
	m := Message("\x08\x01\x08\x02\x0a\x01x\x10\x03\x1a\x00")
	if m.Int(1, -1) != 2 || m.Text(1) != "x" || m.Bytes(2) != nil || m.Int(3, -1) != -1 || m.Bytes(3) == nil {
		t.Errorf("read %d, %q, %#v, %d, %#v", m.Int(1, -1), m.Text(1), m.Bytes(2), m.Int(3, -1), m.Bytes(3))
	}
	if fields := slices.Collect(m.Repeated(1)); len(fields) != 1 || fields[0].Message() != nil {
		t.Errorf("repeated fields are %v", fields)
	}
}

func TestEditsKeepOtherFieldsAndTheOriginal(t *testing.T) {
	const original, others = "\x0a\x02\x08\x01\x10\x01\x1d1234", "\x0a\x02\x08\x01\x1d1234"
	m := Message(original)
	if got := m.WithInt(2, 7); string(got) != others+"\x10\x07" {
		t.Errorf("WithInt gave %q", got)
	}
	if got := m.Message(1).Append(2, []byte("x")); string(got) != "\x08\x01\x12\x01x" || string(m) != original {
		t.Errorf("Append gave %q and left %q", got, m)
	}
}
