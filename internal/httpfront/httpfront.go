// Package httpfront holds what every front of the HTTP proxy needs, whatever its API.
package httpfront

import (
	"errors"
	"strconv"

	"github.com/rmproxy/rmproxy/internal/admission"
	"github.com/rmproxy/rmproxy/proxy"
)

// Refuse turns an error of admission into the result of a Create's Admit. A refusal is
// worded by word and given its headers; any other error is returned as it is.
func Refuse(err error, word func(*admission.Refusal) *proxy.Answer) (*proxy.Answer, error) {
	refusal, ok := errors.AsType[*admission.Refusal](err)
	if !ok {
		return nil, err
	}
	answer := word(refusal)
	answer.Header.Set("Retry-After", strconv.Itoa(refusal.RetrySeconds()))
	answer.Header.Set(proxy.DecisionHeader, string(refusal.Decision))
	return answer, nil
}
