package front

import (
	"context"
	"errors"
	"strings"
	"testing"
	"testing/synctest"
	"time"
)

func TestLargeRepliesTakeTurns(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		const limit = 2 * UsualBodyBytes
		replies := NewReplies(limit)
		read := func(size int) (func(), error) {
			ctx, cancel := context.WithTimeout(t.Context(), time.Second)
			defer cancel()
			reply, done, err := replies.Read(ctx, strings.NewReader(strings.Repeat("x", size)))
			if err == nil && len(reply) != size {
				t.Errorf("read %d bytes of %d", len(reply), size)
			}
			return done, err
		}
		if _, err := read(limit + 1); err == nil {
			t.Error("a reply past the limit was read")
		}
		done, err := read(limit)
		if err != nil {
			t.Fatal(err)
		}
		_, usual := read(UsualBodyBytes - 1)
		_, second := read(limit)
		done()
		if _, third := read(limit); usual != nil || !errors.Is(second, context.DeadlineExceeded) || third != nil {
			t.Errorf("beside a large reply a usual one got %v and a large one %v; after it, %v", usual, second, third)
		}
	})
}
