package kube

import (
	"encoding/binary"
	"maps"
	"math/bits"
	"net/http"
	"time"
	"unicode/utf8"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/cache"

	"github.com/rmproxy/rmproxy/internal/front"
	"github.com/rmproxy/rmproxy/internal/front/kube/manager"
)

const (
	maxFamilies, maxSiblingBytes = 32, 16 << 10
	familyMemory                 = 10 * time.Minute
)

// siblings spares the workers of a job their decoding, which would be a fifth of a create's cost.
// Their bodies are alike byte for byte, but for a few strings.
type siblings struct {
	eldest *cache.LRUExpireCache // of eldest, by the family's key
}

type eldest struct {
	pod      *corev1.Pod
	template string
}

func newSiblings() siblings { return siblings{cache.NewLRUExpireCache(maxFamilies)} }

// read is readSent and templateOf. The pod must not be changed, and its spec may be a sibling's.
func (s siblings) read(header http.Header, body []byte) (_ *corev1.Pod, template string) {
	var own sibling
	if isJSON(header) && len(body) <= maxSiblingBytes && own.scan(body) {
		if known, ok := s.eldest.Get(own.family); ok {
			return own.like(known.(eldest).pod), known.(eldest).template
		}
		if pod, ok := readStrictly(body); ok {
			template = templateOf(pod)
			s.eldest.Add(own.family, eldest{pod, template}, familyMemory)
			return pod, template
		}
	}
	pod := readSent(header, body)
	return pod, templateOf(pod)
}

// A sibling is what one body has of its own.
type sibling struct {
	// family is the same for bodies that are equally valid, and have the same template.
	family string
	name   string
	labels [][2][]byte
}

func (s *sibling) like(eldest *corev1.Pod) *corev1.Pod {
	pod := *eldest
	pod.Name, pod.Labels = s.name, maps.Clone(eldest.Labels)
	for _, label := range s.labels {
		if key, value := label[0], label[1]; pod.Labels[string(key)] != string(value) {
			pod.Labels[string(key)] = string(value)
		}
	}
	return &pod
}

// scan takes a body's own strings out, and hashes the rest. It need not check the syntax, as only a
// body that has been decoded founds a family. It gives up at any string that is not plain ASCII.
func (s *sibling) scan(body []byte) bool {
	var (
		path          memberPath
		words         []string
		shared, taken = make([]byte, 0, 4<<10), 0
	)
	s.labels = make([][2][]byte, 0, 8)
	for i := 0; i < len(body); i++ {
		switch body[i] {
		case '{':
			path.depth++
		case '}':
			path.depth--
		case '"':
			text, ok := plainString(body[i+1:])
			if !ok || manager.IsTelling(text) {
				return false
			}
			from := i + 1
			if i = from + len(text); isName(body[i+1:]) {
				path.name(text)
				continue
			}
			switch path.role() {
			case sharedString:
				continue
			case ownName:
				s.name = string(text)
			case ownLabel:
				s.labels = append(s.labels, [2][]byte{path.names[2], text})
			case ownWord:
				words = append(words, string(text))
			case ownUnread:
			}
			shared, taken = append(shared, body[taken:from]...), i
		}
	}
	s.family = front.Fingerprint(nil, append(shared, body[taken:]...), withoutIDs(words, s.name)...)
	return true
}

// isName tells a member's name by what follows it.
func isName(rest []byte) bool {
	for _, b := range rest {
		if b > ' ' {
			return b == ':'
		}
	}
	return false
}

// plainString returns the text up to a closing quote, if that needs no decoding. It looks at eight bytes
// at once. A subtraction sets the top bit of the first that is too low, and of none before it.
func plainString(rest []byte) (text []byte, ok bool) {
	const each = 0x0101010101010101
	i := 0
	for ; i+8 <= len(rest); i += 8 {
		word := binary.LittleEndian.Uint64(rest[i:])
		if ends := (word | (word - ' '*each) | ((word ^ '"'*each) - each) | ((word ^ '\\'*each) - each)) & (0x80 * each); ends != 0 {
			i += bits.TrailingZeros64(ends) / 8
			return rest[:i], rest[i] == '"'
		}
	}
	for ; i < len(rest); i++ {
		if b := rest[i]; b < ' ' || b >= utf8.RuneSelf || b == '"' || b == '\\' {
			return rest[:i], b == '"'
		}
	}
	return nil, false
}

// A role is what a string is to admission.
type role int

const (
	sharedString role = iota
	ownName
	ownLabel
	ownWord   // of a command line, which counts without its ids
	ownUnread // by templateOf and manager.Of
)

// A memberPath has the outermost names that lead to a value. Lists add nothing to it.
type memberPath struct {
	names [4][]byte
	depth int
}

func (p *memberPath) name(name []byte) {
	if 0 < p.depth && p.depth <= len(p.names) {
		p.names[p.depth-1] = name
	}
}

func (p *memberPath) role() role {
	is := func(i int, name string) bool { return string(p.names[i]) == name }
	inContainer := is(0, "spec") && (is(1, "containers") || is(1, "initContainers"))
	switch {
	case p.depth == 4 && inContainer && (is(2, "env") && is(3, "value") || is(2, "volumeMounts") && is(3, "mountPath")),
		p.depth == 2 && is(0, "spec") && is(1, "hostname"):
		return ownUnread
	case p.depth == 3 && inContainer && (is(2, "args") || is(2, "command")):
		return ownWord
	case p.depth == 3 && is(0, "metadata") && is(1, "labels"):
		return ownLabel
	case p.depth == 2 && is(0, "metadata") && is(1, "name"):
		return ownName
	default:
		return sharedString
	}
}
