package config

import (
	"cmp"
	"errors"
	"net"
	"net/url"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"unicode"

	"github.com/pelletier/go-toml/v2/unstable"
)

const (
	fleetPrefix = "fleet."
	fleetURLKey = "fleet.url"
	fleetCAKey  = "fleet.ca_file"
	passwordKey = "fleet.password_file"
)

// Fleet is the [fleet] table.
type Fleet struct {
	// URL is empty if there is no fleet limit. It holds no password.
	URL   string
	Name  string
	Rate  float64
	Burst int
	// FallbackRate is this proxy's own limit while the store does not answer. With 0 it is a share of Rate.
	FallbackRate         float64
	PasswordFile, CAFile string
}

// Store is what a fleet's URL says.
type Store struct {
	// Addresses holds the store's HOST:PORT, or with a Master those of its Sentinels.
	Addresses []string
	Master    string
	User      string
	DB        int
	TLS       bool
}

var (
	fleetName = text(`1 to 63 letters, digits, dots, dashes or underscores`, regexp.MustCompile(`^[\w.-]{1,63}$`).MatchString)
	// The store counts in seconds as a float64, and the answers must fit a time.Duration.
	fleetRate = form[float64]{
		want: `creates a second from "1/h" to 100000, as a number or a string such as "600/m" (/s, /m or /h)`,
		parse: func(n *node) (float64, bool) {
			perSecond, ok := parseRate(n)
			return perSecond, ok && perSecond >= 1.0/3600 && perSecond <= 100_000
		},
		format: formatFloat,
	}
	fallbackRate = form[float64]{
		want: `"share", or ` + fleetRate.want,
		parse: func(n *node) (float64, bool) {
			if strings.EqualFold(n.text, "share") {
				return 0, true
			}
			return fleetRate.parse(n)
		},
		format: func(perSecond float64) string {
			if perSecond == 0 {
				return `"share"`
			}
			return formatFloat(perSecond)
		},
	}

	// storeCredentials finds what a message must not quote of a URL that is under the wrong key.
	storeCredentials = regexp.MustCompile(`(?is)((?:redis|valkey)[\w+]*://).*@`)

	errStoreURL = errors.New(`want "redis://HOST:PORT", "rediss://HOST:PORT" for TLS, ` +
		`"redis://HOST:PORT?master_name=NAME&addr=HOST:PORT" for Sentinel, or ""`)
)

func defaultFleet() Fleet { return Fleet{Name: "default", Rate: 100, Burst: 200} }

func (f *Fleet) keys() []key {
	return []key{
		{name: fleetURLKey, read: f.readURL, show: func() string { return strconv.Quote(f.URL) }},
		fleetName.key("fleet.name", &f.Name),
		fleetRate.key("fleet.rate", &f.Rate),
		integer(1, 1_000_000).key("fleet.burst", &f.Burst),
		fallbackRate.key("fleet.fallback_rate", &f.FallbackRate),
		filePath.key(passwordKey, &f.PasswordFile),
		filePath.key(fleetCAKey, &f.CAFile),
	}
}

// readURL never quotes a bad value, which may hold a password anywhere.
func (f *Fleet) readURL(n *node) []problem {
	if n.kind != unstable.String {
		return []problem{n.problemf("not a string, %v", errStoreURL)}
	}
	if _, err := (Fleet{URL: n.text}).Store(); err != nil && n.text != "" {
		return []problem{n.problemf("%v", err)}
	}
	f.URL = n.text
	return nil
}

// Store takes the URL apart. Its error does not quote it.
func (f Fleet) Store() (Store, error) {
	bad := func(what string) (Store, error) { return Store{}, errors.New(what + ", " + errStoreURL.Error()) }
	u, err := url.Parse(f.URL)
	if err != nil || u.Scheme != "redis" && u.Scheme != "rediss" || strings.Contains(f.URL, "#") || strings.ContainsFunc(f.URL, unicode.IsControl) {
		return bad("not a store's URL")
	}
	query, err := url.ParseQuery(u.RawQuery)
	if _, has := u.User.Password(); has || query.Has("password") {
		return Store{}, errors.New("holds a password, want that in the file that password_file names")
	}
	s := Store{Master: query.Get("master_name"), User: u.User.Username(), TLS: u.Scheme == "rediss"}
	port, known := "6379", 0
	if s.Master != "" {
		port, known = "26379", 1+min(len(query["addr"]), 1)
	}
	if err != nil || len(query) != known || len(query["master_name"]) > 1 {
		return bad("the query is not a Sentinel's")
	}
	s.Addresses = append([]string{net.JoinHostPort(u.Hostname(), cmp.Or(u.Port(), port))}, query["addr"]...)
	if slices.ContainsFunc(s.Addresses, func(address string) bool { return !validRemote(address) }) {
		return bad("a host or a port is wrong")
	}
	db, err := strconv.ParseUint(cmp.Or(strings.TrimPrefix(u.Path, "/"), "0"), 10, 16)
	if err != nil {
		return bad("the path is not a database's number")
	}
	s.DB = int(db)
	return s, nil
}

func (c *Config) checkFleet(r *report) {
	f := &c.Fleet
	store, err := f.Store()
	if err != nil {
		return // there is no URL, or it was rejected
	}
	if f.CAFile != "" && !store.TLS {
		r.add(c.shared[fleetCAKey].problemf(`set for a url without TLS, want one that begins "rediss://"`))
	}
	// valkey-cli reads redis://WORD@HOST as a password, so that may be what was meant.
	if store.User != "" && f.PasswordFile == "" && !c.shared[passwordKey].bad() {
		r.add(c.shared[fleetURLKey].problemf("names a user, want password_file too"))
	}
}
