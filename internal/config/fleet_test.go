package config

import (
	"fmt"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
)

func TestStoreURLs(t *testing.T) {
	for url, want := range map[string]Store{
		"redis://valkey":                              {Addresses: []string{"valkey:6379"}},
		"rediss://proxy@[::1]:6380/2":                 {Addresses: []string{"[::1]:6380"}, User: "proxy", DB: 2, TLS: true},
		"redis://a/?master_name=limits":               {Addresses: []string{"a:26379"}, Master: "limits"},
		"redis://a:1?master_name=m&addr=b:2&addr=c:3": {Addresses: []string{"a:1", "b:2", "c:3"}, Master: "m"},
	} {
		c := mustParse(t, fmt.Sprintf("fleet = {url = %q, password_file = 'p'}", url))
		got, err := c.Fleet.Store()
		if diff := cmp.Diff(want, got); diff != "" || err != nil {
			t.Errorf("%s: %v (-want +got):\n%s", url, err, diff)
		}
		wantRoundTrip(t, c)
	}
}

func TestBadFleetsAreNamedAndNoPasswordIsQuoted(t *testing.T) {
	for file, want := range map[string]string{
		"fleet.url = 'redis://:sesame@valkey'":             "fleet.url: holds a password",
		"fleet.url = 'redis://valkey?password=sesame'":     "fleet.url: holds a password",
		"fleet.url = 'redis://sesame@valkey'":              "fleet.url: names a user, want password_file too",
		"fleet.url = 'redis://me:sesame/@valkey'":          "fleet.url: not a store's URL",
		"fleet.url = 'redis://me:1/sesame@valkey'":         "fleet.url: the path is not",
		"fleet.url = 'valkey:6379,password=sesame'":        "fleet.url: not a store's URL",
		"fleet.url = 'redis://valkey#sesame'":              "fleet.url: not a store's URL",
		"fleet.url = 'redis://a?master_name=m&pw=sesame'":  "fleet.url: the query is not",
		"fleet.url = 'redis://a?addr=b:1'":                 "fleet.url: the query is not",
		"fleet.url = 'redis://a?master_name=m&addr=b'":     "fleet.url: a host or a port is wrong",
		"fleet.url = 'redis://'":                           "fleet.url: a host or a port is wrong",
		"fleet.url = 'redis://valkey:0'":                   "fleet.url: a host or a port is wrong",
		"fleet.url = 6379":                                 "fleet.url: not a string",
		"fleet.url = redis://:sesame@valkey":               "not valid TOML",
		"fleet = 'redis://:sesame@valkey'":                 `fleet: got "redis://...@valkey", want a table`,
		"fleet.password = 'sesame'":                        "fleet.password: unknown key",
		"fleet = {url = 'redis://valkey', ca_file = 'ca'}": "fleet.ca_file: set for a url without TLS",
		"fleet.name = 'a:b'":                               "fleet.name: got",
		"fleet.rate = 1e9":                                 "fleet.rate: got",
		"fleet.rate = '0.5/h'":                             "fleet.rate: got",
		"fleet.burst = 0":                                  "fleet.burst: got",
		"fleet.fallback_rate = 0":                          "fleet.fallback_rate: got",
	} {
		_, err := Parse("f.toml", []byte(file))
		if got := fmt.Sprint(err); !strings.HasPrefix(got, "f.toml:1: "+want) || strings.Contains(got, "sesame") || strings.Contains(got, "\n") {
			t.Errorf("%s: got %s, want only %q", file, got, want)
		}
	}
}

func TestTheFallbackIsAShareUnlessItIsSet(t *testing.T) {
	for file, want := range map[string]float64{"": 0, "fleet.fallback_rate = 'share'": 0, "fleet = {rate = 1, fallback_rate = 10}": 10} {
		c := mustParse(t, file)
		if c.Fleet.FallbackRate != want {
			t.Errorf("%q: fallback_rate is %v, want %v", file, c.Fleet.FallbackRate, want)
		}
		wantRoundTrip(t, c)
	}
}

func TestAChangedFleetNeedsNoRestart(t *testing.T) {
	if _, keys, err := Default().Revise("fleet = {url = 'redis://valkey', rate = 1}"); err != nil || keys != nil {
		t.Errorf("got %q, %v", keys, err)
	}
}
