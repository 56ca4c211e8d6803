package hrpc

import (
	"crypto/md5"
	"crypto/subtle"
	"encoding/base64"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"
)

// The qualities of protection that Hadoop calls authentication, integrity and privacy.
const qopAuth, qopIntegrity, qopPrivacy = "auth", "auth-int", "auth-conf"

// A digest holds the directives of a DIGEST-MD5 challenge or response (RFC 2831).
type digest map[string]string

// parseDigest reads a list of key=value or key="value". Its errors quote nothing of s.
func parseDigest(s string) (digest, error) {
	const space, separators = " \t\r\n", " \t\r\n,"
	d := digest{}
	for {
		if s = strings.TrimLeft(s, separators); s == "" {
			return d, nil
		}
		key, rest, ok := strings.Cut(s, "=")
		if key = strings.ToLower(strings.TrimRight(key, space)); !ok || key == "" || strings.ContainsAny(key, separators) {
			return nil, errors.New("a directive is not key=value")
		}
		// A server may offer several realms. Any other repeat could be read in two ways.
		if _, repeated := d[key]; repeated && key != "realm" {
			return nil, errors.New("a directive is repeated")
		}
		rest = strings.TrimLeft(rest, space)
		if quoted, ok := strings.CutPrefix(rest, `"`); ok {
			if d[key], s, ok = cutQuoted(quoted); !ok {
				return nil, errors.New("a quote is not closed")
			}
		} else if end := strings.IndexAny(rest, separators); end >= 0 {
			d[key], s = rest[:end], rest[end:]
		} else {
			d[key], s = rest, ""
		}
	}
}

// cutQuoted unescapes s up to the closing quote.
func cutQuoted(s string) (value, rest string, ok bool) {
	var b []byte
	for i := 0; i < len(s); i++ {
		if s[i] == '"' {
			return string(b), s[i+1:], true
		}
		if s[i] == '\\' && i+1 < len(s) {
			i++
		}
		b = append(b, s[i])
	}
	return "", "", false
}

func (d digest) qop() string {
	if qop, ok := d["qop"]; ok {
		return qop
	}
	return qopAuth
}

// maxbuf returns the size of the largest wrapped message that the author of d will take.
func (d digest) maxbuf() (int, error) {
	s, ok := d["maxbuf"]
	if !ok {
		return 65536, nil
	}
	n, err := strconv.Atoi(s)
	if err != nil || n <= sealOverhead {
		return 0, errors.New("maxbuf leaves no room for data")
	}
	return n, nil
}

// sessionKey returns H(A1), from which all keys derive, and reports whether the response d
// was made with that token password.
func (d digest) sessionKey(password []byte) (key [md5.Size]byte, ok bool) {
	secret := md5.Sum(fmt.Appendf(nil, "%s:%s:%s", d["username"], d["realm"], base64.StdEncoding.EncodeToString(password)))
	a1 := fmt.Appendf(secret[:], ":%s:%s", d["nonce"], d["cnonce"])
	if authzid, ok := d["authzid"]; ok {
		a1 = append(a1, ":"+authzid...)
	}
	key = md5.Sum(a1)
	return key, subtle.ConstantTimeCompare([]byte(d.proof(key, methodAuthenticate)), []byte(d["response"])) == 1
}

// methodAuthenticate is the method in a client's proof. A server's has none.
const methodAuthenticate = "AUTHENTICATE"

// proof shows that whoever answers the response d has the session key.
func (d digest) proof(key [md5.Size]byte, method string) string {
	a2 := method + ":" + d["digest-uri"]
	if d.qop() != qopAuth {
		a2 += ":" + strings.Repeat("0", 32)
	}
	return fmt.Sprintf("%x", md5.Sum(fmt.Appendf(nil, "%x:%s:%s:%s:%s:%x", key, d["nonce"], d["nc"], d["cnonce"], d.qop(), md5.Sum([]byte(a2)))))
}

func (d digest) format() []byte {
	var directives []string
	for _, key := range slices.Sorted(maps.Keys(d)) {
		directives = append(directives, key+"="+strconv.Quote(d[key]))
	}
	return []byte(strings.Join(directives, ","))
}
