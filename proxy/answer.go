package proxy

import (
	"bytes"
	"context"
	"fmt"
	"io"
	"net/http"
	"sync/atomic"

	"golang.org/x/sync/semaphore"
)

const (
	// maxAnswerBytes leaves room for the largest pod that etcd stores, with every character escaped.
	maxAnswerBytes = 16 << 20
	// An answer is large if it has usualGrowth more than its create, whose bytes have been charged.
	usualGrowth = 64 << 10
	// Large answers share maxLargeBytes. They wait for it, since their creates have been carried out.
	maxLargeBytes = 2 * maxAnswerBytes
	// maxLargeWaiting bounds what the transport holds for those that wait.
	maxLargeWaiting = 128
)

var (
	errAnswerTooLarge = fmt.Errorf("the answer to a create is limited to %d bytes", maxAnswerBytes)
	errTooManyLarge   = fmt.Errorf("at most %d large answers may wait to be read", maxLargeWaiting)
)

// largeAnswers is the room that they share.
type largeAnswers struct {
	bytes   *semaphore.Weighted
	waiting atomic.Int64
}

// An answerRoom is one create's part of that, from the reading of its answer until release.
type answerRoom struct {
	shared *largeAnswers
	bytes  int64
}

// read returns the body of the answer to a create of sent bytes.
func (a *answerRoom) read(ctx context.Context, response *http.Response, sent int) ([]byte, error) {
	if response.ContentLength > maxAnswerBytes {
		return nil, errAnswerTooLarge
	}
	usual := int64(sent + usualGrowth)
	body, err := readAll(io.LimitReader(response.Body, usual+1), response.ContentLength)
	if err != nil || int64(len(body)) <= usual {
		return body, err
	}
	// It waits for all that it may need. Answers that each held a part could wait for each other.
	if err := a.await(ctx); err != nil {
		return nil, err
	}
	body, err = io.ReadAll(io.LimitReader(io.MultiReader(bytes.NewReader(body), response.Body), maxAnswerBytes+1))
	if len(body) > maxAnswerBytes {
		err = errAnswerTooLarge
	}
	if err != nil {
		a.release()
		return nil, err
	}
	a.shrink(int64(len(body)))
	return body, nil
}

func (a *answerRoom) await(ctx context.Context) error {
	a.release() // that of an earlier try
	defer a.shared.waiting.Add(-1)
	if a.shared.waiting.Add(1) > maxLargeWaiting {
		return errTooManyLarge
	}
	if err := a.shared.bytes.Acquire(ctx, maxAnswerBytes); err != nil {
		return fmt.Errorf("large answers are limited to %d bytes in all: %w", maxLargeBytes, err)
	}
	a.bytes = maxAnswerBytes
	return nil
}

func (a *answerRoom) shrink(to int64) {
	if a.bytes > to {
		a.shared.bytes.Release(a.bytes - to)
		a.bytes = to
	}
}

func (a *answerRoom) release() { a.shrink(0) }
