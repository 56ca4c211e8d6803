package proxy

import (
	"bytes"
	"context"
	"fmt"
	"io"
	"net/http"

	"golang.org/x/sync/semaphore"
)

const (
	// maxAnswerBytes leaves room for the largest pod that etcd stores, with every character escaped.
	maxAnswerBytes = 16 << 20
	// An answer is large if it has usualGrowth more than its create, whose bytes have been charged.
	usualGrowth = 64 << 10
	// Large answers share maxLargeBytes. They wait for it, since their creates have been carried out.
	maxLargeBytes = 24 << 20
	// One in sendingShare of the creates in progress may be at the upstream, since the transport buffers each answer.
	sendingShare = 6
	// A group may send maxSpareSends beyond that, so that others' slow creates do not hold it up.
	maxSpareSends = 8
)

var errAnswerTooLarge = fmt.Errorf("the answer to a create is limited to %d bytes", maxAnswerBytes)

// An answerRoom is one create's part of the room for large answers, from the reading of its answer until release.
type answerRoom struct {
	shared *semaphore.Weighted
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
	if err := a.shared.Acquire(ctx, maxAnswerBytes); err != nil {
		return fmt.Errorf("large answers are limited to %d bytes in all: %w", maxLargeBytes, err)
	}
	a.bytes = maxAnswerBytes
	return nil
}

func (a *answerRoom) shrink(to int64) {
	if a.bytes > to {
		a.shared.Release(a.bytes - to)
		a.bytes = to
	}
}

func (a *answerRoom) release() { a.shrink(0) }
