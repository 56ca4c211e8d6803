package front

import (
	"crypto/sha256"
	"encoding/binary"
	"encoding/hex"
	"fmt"
	"hash/maphash"
	"net/http"
	"slices"
)

var bodySeeds = [...]maphash.Seed{maphash.MakeSeed(), maphash.MakeSeed()}

// Fingerprint stands, in this process, for a caller's credentials and the given parts of its
// request. SHA-256 keeps callers apart. One caller's bodies are told apart by 128 seeded bits,
// which take a small part of its time.
func Fingerprint(credentials http.Header, body []byte, parts ...string) string {
	head := make([]byte, 0, 2<<10) // room for a token
	for _, seed := range bodySeeds {
		head = binary.BigEndian.AppendUint64(head, maphash.Bytes(seed, body))
	}
	head = binary.AppendUvarint(head, uint64(len(credentials)))
	names := make([]string, 0, 8)
	for name := range credentials {
		names = append(names, name)
	}
	slices.Sort(names)
	for _, name := range names {
		head = appendList(appendList(head, name), credentials[name]...)
	}
	sum := sha256.Sum256(appendList(head, parts...))
	return string(sum[:])
}

// Variant stands for a set of images, so that a corrected one ends a cool-down. It is text
// that is the same in every process, since the state file holds it. It sorts the images.
func Variant(images []string) string {
	if len(images) == 0 {
		return ""
	}
	slices.Sort(images)
	sum := sha256.Sum256(fmt.Appendf(nil, "%q", slices.Compact(images)))
	return hex.EncodeToString(sum[:16])
}

// appendList puts lengths first, so that no two lists look alike.
func appendList(b []byte, texts ...string) []byte {
	b = binary.AppendUvarint(b, uint64(len(texts)))
	for _, text := range texts {
		b = append(binary.AppendUvarint(b, uint64(len(text))), text...)
	}
	return b
}
