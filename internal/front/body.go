package front

import (
	"bytes"
	"context"
	"io"
	"net/http"
)

// UsualBodyBytes is what any request in progress may hold of one body.
const UsualBodyBytes = 64 << 10

// HoldBody lets a request with a usual body be sent again, and returns that. Of a longer one it returns the beginning.
func HoldBody(r *http.Request) ([]byte, error) {
	head, err := PeekBody(r, UsualBodyBytes+1)
	if len(head) <= UsualBodyBytes {
		r.GetBody = func() (io.ReadCloser, error) { return io.NopCloser(bytes.NewReader(head)), nil }
	}
	return head, err
}

// PeekBody returns the first bytes of a body, and leaves the request with one that is still whole.
func PeekBody(r *http.Request, size int64) ([]byte, error) {
	head, err := io.ReadAll(io.LimitReader(r.Body, size))
	r.Body = struct {
		io.Reader
		io.Closer
	}{io.MultiReader(bytes.NewReader(head), r.Body), r.Body}
	return head, err
}

// Rewind readies a request for another try, and reports whether it could.
func Rewind(r *http.Request) bool {
	if r.Body == nil || r.GetBody == nil {
		return r.Body == nil
	}
	var err error
	r.Body, err = r.GetBody()
	return err == nil
}

// Replies reads those to a front's own questions. The ones that are larger than usual take turns.
type Replies struct {
	maxBytes int64
	turn     chan struct{}
}

// NewReplies returns a reader that fails for a reply of more than maxBytes.
func NewReplies(maxBytes int64) Replies { return Replies{maxBytes, make(chan struct{}, 1)} }

// Read returns a whole reply. Unless it fails, call done when that has been used.
func (r Replies) Read(ctx context.Context, from io.Reader) (reply []byte, done func(), err error) {
	if reply, err = io.ReadAll(io.LimitReader(from, UsualBodyBytes)); err != nil || len(reply) < UsualBodyBytes {
		return reply, func() {}, err
	}
	select {
	case r.turn <- struct{}{}:
	case <-ctx.Done():
		return nil, nil, ctx.Err()
	}
	done = func() { <-r.turn }
	whole := io.NopCloser(io.MultiReader(bytes.NewReader(reply), from))
	if reply, err = io.ReadAll(http.MaxBytesReader(nil, whole, r.maxBytes)); err != nil {
		done()
		return nil, nil, err
	}
	return reply, done, nil
}
