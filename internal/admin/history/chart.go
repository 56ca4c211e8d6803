package history

import "time"

// Step is the time that one value of a Chart covers.
const Step = 5 * time.Second

const maxSteps = int(15 * time.Minute / Step)

// A Chart counts events for each Step, from the oldest that is remembered to the present one.
type Chart struct {
	Admitted  []int `json:"admitted,omitempty"`
	Refused   []int `json:"refused,omitempty"`
	Failed    []int `json:"failed,omitempty"`
	Parked    []int `json:"parked,omitempty"`
	Abandoned []int `json:"abandoned,omitempty"`
	// ParkedInAll is the one total that a workload's status lacks.
	ParkedInAll int `json:"parked_in_all"`
}

// A series has a bucket only for each step in which something happened, oldest first.
type series []bucket

type bucket struct {
	start                     time.Time
	admitted, refused, failed int
	parked, abandoned         int
}

func (s *series) at(now time.Time) *bucket {
	// After the clock is set back the last bucket stays in use, so that the order holds.
	if start := now.Truncate(Step); len(*s) == 0 || start.After((*s)[len(*s)-1].start) {
		*s = push(*s, bucket{start: start}, maxSteps)
	}
	return &(*s)[len(*s)-1]
}

func (s series) chart(now time.Time) Chart {
	var c Chart
	for _, b := range s {
		age := max(int(now.Sub(b.start)/Step), 0)
		if age >= maxSteps {
			continue
		}
		if c.Admitted == nil {
			for _, row := range []*[]int{&c.Admitted, &c.Refused, &c.Failed, &c.Parked, &c.Abandoned} {
				*row = make([]int, age+1)
			}
		}
		i := len(c.Admitted) - 1 - age
		c.Admitted[i] += b.admitted
		c.Refused[i] += b.refused
		c.Failed[i] += b.failed
		c.Parked[i] += b.parked
		c.Abandoned[i] += b.abandoned
	}
	return c
}
