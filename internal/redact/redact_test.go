package redact

import (
	"strings"
	"testing"
)

func TestHide(t *testing.T) {
	key := strings.Repeat("0123456789", 1000)
	secrets := []string{"db.example.com", "pg://etl:hunter2@db.example.com/x", "say \"a&b\"\n", key, "true"}
	for message, want := range map[string]string{
		"no route to pg://etl:hunter2@db.example.com/x or db.example.com.": "no route to [hidden] or [hidden].",
		`Invalid value: "say \"a&b\"\n": true`:                             `Invalid value: "[hidden]": true`,
		`{"value":"say \"a\u0026b\"\n"}`:                                   `{"value":"[hidden]"}`,
		"bad key " + key:                                                   "bad key [hidden]",
		"cut short " + key[:50]:                                            "cut short [hidden]",
		`Get "https://ann:pw@store/a.jar?sig=abc": denied`:                 `Get "https://store/a.jar": denied`,
	} {
		if got := Hide(message, secrets...); got != want {
			t.Errorf("got %.80q, want %q", got, want)
		}
	}
}
