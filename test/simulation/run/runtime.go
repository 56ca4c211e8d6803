package main

// seededRuntime makes all that Go's runtime leaves to chance, in a bubble of testing/synctest, follow
// from the bubble's clock. An episode sets that clock by its seed. It takes one processor, and no garbage
// collection meanwhile. The paths are under GOROOT.
var seededRuntime = []edit{
	{"src/runtime/synctest.go", "type synctestBubble struct {", `
// noise is the same throughout an instant, so that a cache which only the first bubble fills changes nothing.
//
//go:nosplit
func (b *synctestBubble) noise(n uint64) uint64 {
	x := uint64(b.now) + n*0x9e3779b97f4a7c15
	x = (x ^ x>>32) * 0xd6e8feb86659fd93
	x = (x ^ x>>32) * 0xd6e8feb86659fd93
	return x ^ x>>32
}

func (b *synctestBubble) draw() uint32 {
	if b == nil {
		return cheaprand()
	}
	b.draws++
	return uint32(b.noise(b.draws))
}

type synctestBubble struct {
	draws uint64`},

	// Which case of a select wins, which timer of an instant is first, and whether a goroutine that is woken goes next.
	{"src/runtime/select.go", "j := cheaprandn(uint32(norder + 1))", "j := getg().bubble.draw() % uint32(norder+1)"},
	{"src/runtime/time.go", "t.rand = cheaprand()", "t.rand = getg().bubble.draw()"},
	{"src/runtime/proc.go", "if randomizeScheduler && next && randn(2) == 0 {", "if next && (gp.bubble == nil || gp.bubble.draw()%2 == 0) {"},

	// Goroutines that yield, or overflow a processor's queue, come back by a count that earlier bubbles have moved.
	{"src/runtime/proc.go", "if preempted && sched.gcwaiting.Load() {", "if gp.bubble != nil || preempted && sched.gcwaiting.Load() {"},
	{"src/runtime/runtime2.go", "[256]guintptr", "[4096]guintptr"},
	{"src/runtime/proc.go", "batch *[256]guintptr", "batch *[4096]guintptr"},

	// Real time must not take the processor from a goroutine.
	{"src/runtime/proc.go", "func retake(now int64) uint32 {", "func retake(now int64) uint32 {\nif now != 0 {\nreturn 0\n}"},

	// Jitter, and the order of maps. A heap address depends on earlier bubbles, so all have one hash.
	{"src/runtime/rand.go", "func rand() uint64 {", "func rand() uint64 {\nif b := getg().bubble; b != nil {\nreturn b.noise(0)\n}"},
	{"src/runtime/rand.go", "globalRand.state.Init(*seed)", "globalRand.state.Init([32]byte{})"},
	{"src/runtime/alg.go", "useAeshash = true", "for i := range hashkey {\nhashkey[i] = uintptr(bootstrapRand())\n}"},
	{
		"src/runtime/hash64.go", "func memhash64Fallback(p unsafe.Pointer, seed uintptr) uintptr {",
		"func memhash64Fallback(p unsafe.Pointer, seed uintptr) uintptr {\nif v := r8(p); v>>32 != 0 && v>>48 == 0 {\nreturn seed\n}",
	},
}
