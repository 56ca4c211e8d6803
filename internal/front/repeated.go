package front

import "sync/atomic"

// Repeated returns f, which must be pure, with a memory of its latest call. One create is most often
// like the last, and a regexp costs a hundredth of one.
func Repeated[V any](f func(string) V) func(string) V {
	type call struct {
		text   string
		result V
	}
	var latest atomic.Pointer[call]
	return func(text string) V {
		c := latest.Load()
		if c == nil || c.text != text {
			c = &call{text, f(text)}
			latest.Store(c)
		}
		return c.result
	}
}
