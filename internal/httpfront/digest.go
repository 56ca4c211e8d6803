package httpfront

import (
	"crypto/aes"
	"crypto/cipher"
	"crypto/rand"
	"crypto/sha256"
	"encoding/binary"
	"encoding/hex"
	"fmt"
	"maps"
	"net/http"
	"slices"
)

// gmac has a key that only this process knows. It reads a pod many times faster than SHA-256.
var gmac = func() cipher.AEAD {
	key := make([]byte, 16)
	rand.Read(key)
	block, _ := aes.NewCipher(key) // it refuses only a key of another size
	aead, err := cipher.NewGCM(block)
	if err != nil {
		panic(err)
	}
	return aead
}()

// Fingerprint stands for a caller's credentials and the given parts of its request. It must
// never leave the process's memory: whoever saw some could make two requests look alike.
func Fingerprint(credentials http.Header, body []byte, parts ...string) string {
	head := make([]byte, 0, 1536) // room for a token
	head = binary.AppendUvarint(head, uint64(len(credentials)))
	for _, name := range slices.Sorted(maps.Keys(credentials)) {
		head = appendList(appendList(head, name), credentials[name]...)
	}
	nonce, tags := make([]byte, gmac.NonceSize()), make([]byte, 0, 2*gmac.Overhead())
	tags = gmac.Seal(tags, nonce, nil, appendList(head, parts...))
	return string(gmac.Seal(tags, nonce, nil, body))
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
