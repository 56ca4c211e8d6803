package limiter

import (
	"errors"
	"fmt"
	"math"
	"time"
)

// Config sizes a bucket and its waiting line.
type Config struct {
	// Rate is the number of tokens added each second.
	Rate float64
	// Burst is the number of tokens that the bucket holds.
	Burst int
	// MaxWait is the longest stay in line. With 0 nobody waits.
	MaxWait time.Duration
	// MaxQueue is the number of callers that may wait at one time. With 0 nobody waits.
	MaxQueue int
}

func (c Config) validate() error {
	var errs []error
	if !(c.Rate > 0) || math.IsInf(c.Rate, 0) {
		errs = append(errs, fmt.Errorf("limiter: Rate is %v, want a finite number above 0", c.Rate))
	}
	if c.Burst < 1 {
		errs = append(errs, fmt.Errorf("limiter: Burst is %d, want 1 or more", c.Burst))
	}
	if c.MaxWait < 0 {
		errs = append(errs, fmt.Errorf("limiter: MaxWait is %v, want 0 or more", c.MaxWait))
	}
	if c.MaxQueue < 0 {
		errs = append(errs, fmt.Errorf("limiter: MaxQueue is %d, want 0 or more", c.MaxQueue))
	}
	return errors.Join(errs...)
}
