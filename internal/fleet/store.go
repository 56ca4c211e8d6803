package fleet

import (
	"context"
	"crypto/tls"
	"crypto/x509"
	"errors"
	"fmt"
	"strings"
	"time"

	"github.com/go-redis/redis_rate/v10"
	"github.com/redis/go-redis/v9"
	"github.com/redis/go-redis/v9/logging"
	"github.com/redis/go-redis/v9/maintnotifications"

	"github.com/rmproxy/rmproxy/internal/admission"
)

const (
	// callTimeout ends a call that nobody waits for any more. It allows for a connection
	// that has to wait out readTimeout on a frozen Sentinel.
	callTimeout    = 3 * time.Second
	readTimeout    = time.Second
	maxConnections = 8
	bufferBytes    = 4 << 10
	// maxTurns bounds the fleet's line, in which a workload has one turn at most.
	maxTurns = 100_000
)

// go-redis would write its own lines to standard error. The errors that matter are returned.
func init() { logging.Disable() }

// A store holds the shared bucket.
type store interface {
	take(ctx context.Context, n int) (admission.Grant, error)
	// check does all that take does, and leaves the bucket alone.
	check(ctx context.Context) error
	// exchange counts this proxy unless it has been in that round, files the reports, and returns those of all.
	exchange(ctx context.Context, round int64, reports []admission.Report) (bulletin, error)
	Close() error
}

// unreachable stands in for a store until its password and authorities can be read.
type unreachable struct{ cause error }

func (u unreachable) take(context.Context, int) (admission.Grant, error) {
	return admission.Grant{}, u.cause
}

func (u unreachable) exchange(context.Context, int64, []admission.Report) (bulletin, error) {
	return bulletin{}, u.cause
}

func (u unreachable) check(context.Context) error { return u.cause }
func (unreachable) Close() error                  { return nil }

// valkey is a store in Valkey or Redis.
type valkey struct {
	*redis.Client
	limiter       *redis_rate.Limiter
	bucket, probe string // keys, to which redis_rate adds a prefix
	census, board string
	limit         redis_rate.Limit
	password      string
}

// newValkey reads the password and the authorities. It connects on first use.
func newValkey(s Settings) (store, error) {
	at := s.Location
	password, err := s.readPassword()
	if err != nil {
		return nil, fmt.Errorf("fleet.password_file: %w", err)
	}
	var secure *tls.Config
	if at.TLS {
		secure = &tls.Config{MinVersion: tls.VersionTLS12}
		if secure.RootCAs, err = s.readAuthorities(); err != nil {
			return nil, fmt.Errorf("fleet.ca_file: %w", err)
		}
	}
	options := &redis.UniversalOptions{
		Addrs: at.Addresses, MasterName: at.Master, DB: at.DB, TLSConfig: secure,
		Username: at.User, Password: password, SentinelUsername: at.User, SentinelPassword: password,
		Protocol: 2, DisableIdentity: true, MaintNotificationsConfig: &maintnotifications.Config{Mode: maintnotifications.ModeDisabled},
		MaxRetries: -1, DialerRetries: 1, DialTimeout: callTimeout, ReadTimeout: readTimeout, ContextTimeoutEnabled: true,
		PoolSize: maxConnections, ReadBufferSize: bufferBytes, WriteBufferSize: bufferBytes,
	}
	v := &valkey{
		// The bucket is kept as a time, which means nothing at another rate: after 200 starts
		// at 1 a second, a proxy at 100 a second would find itself 198 s in debt.
		bucket: fmt.Sprintf("rmproxy:%s:%g", s.Name, s.Rate), probe: "rmproxy:" + s.Name + ":probe",
		census: "rate:rmproxy:" + s.Name + ":census", board: "rate:rmproxy:" + s.Name + ":news",
		limit:    redis_rate.Limit{Rate: 1, Period: time.Duration(float64(time.Second) / s.Rate), Burst: s.Burst},
		password: password,
	}
	if at.Master != "" {
		v.Client = redis.NewFailoverClient(options.Failover())
	} else {
		v.Client = redis.NewClient(options.Simple())
	}
	v.limiter = redis_rate.NewLimiter(v.Client)
	return v, nil
}

func (v *valkey) take(ctx context.Context, n int) (admission.Grant, error) {
	if n > 1 {
		free, err := v.limiter.AllowAtMost(ctx, v.bucket, v.limit, n)
		if err != nil {
			return admission.Grant{}, v.withoutPassword(err)
		}
		if free.Allowed > 0 {
			return admission.Grant{Count: free.Allowed, Left: free.Remaining}, nil
		}
	}
	// A bucket that may be overdrawn is a line: the debt past the true burst is the wait. If
	// proxies asked again when refused, all would ask for each token and the nearest would win.
	overdrawn := v.limit
	overdrawn.Burst += maxTurns
	turn, err := v.limiter.Allow(ctx, v.bucket, overdrawn)
	switch {
	case err != nil:
		return admission.Grant{}, v.withoutPassword(err)
	case turn.Allowed == 0:
		return admission.Grant{Wait: max(turn.RetryAfter, time.Second)}, nil
	}
	wait := turn.ResetAfter - time.Duration(v.limit.Burst)*v.limit.Period
	if wait < time.Microsecond { // the store's clock is no finer, so this is rounding
		wait = 0
	}
	return admission.Grant{Count: 1, Wait: wait, Left: max(turn.Remaining-maxTurns, 0)}, nil
}

// check writes, since a replica or a full store answers all else.
func (v *valkey) check(ctx context.Context) error {
	_, err := v.limiter.Allow(ctx, v.probe, redis_rate.PerSecond(100_000))
	return v.withoutPassword(err)
}

// withoutPassword is for a server that repeats a command which it does not know.
func (v *valkey) withoutPassword(err error) error {
	if err == nil {
		return nil
	}
	text, _, _ := strings.Cut(err.Error(), ", with args")
	if v.password != "" {
		text = strings.ReplaceAll(text, v.password, "[password]")
	}
	return errors.New(text)
}

func (s Settings) readPassword() (string, error) {
	path := s.PasswordFile
	if path == "" {
		return "", nil
	}
	text, err := s.ReadFile(path)
	password := strings.Trim(strings.TrimPrefix(text, "\uFEFF"), "\r\n")
	switch {
	case err != nil:
		return "", err
	case password == "":
		return "", fmt.Errorf("%s is empty", path)
	case strings.ContainsAny(password, "\r\n\x00"):
		return "", fmt.Errorf("%s must hold one line of UTF-8", path)
	}
	return password, nil
}

// readAuthorities returns nil for the system's own.
func (s Settings) readAuthorities() (*x509.CertPool, error) {
	path := s.CAFile
	if path == "" {
		return nil, nil
	}
	text, err := s.ReadFile(path)
	if err != nil {
		return nil, err
	}
	pool := x509.NewCertPool()
	if !pool.AppendCertsFromPEM([]byte(strings.TrimPrefix(text, "\uFEFF"))) {
		return nil, fmt.Errorf("%s holds no PEM certificate", path)
	}
	return pool, nil
}
