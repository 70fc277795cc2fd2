package fs

import (
	"testing"

	"github.com/stretchr/testify/assert"
)

func TestSpinningStopsWhileItTimesOut(t *testing.T) {
	const waits = 100 * maxSkips
	s := spinner{enabled: true}
	spins := func(arrives bool) (count int) {
		for range waits {
			spun := false
			if s.until(func() bool { spun = true; return arrives }); spun {
				count++
			}
		}
		return count
	}
	assert.Less(t, spins(false), 2*waits/maxSkips)
	assert.GreaterOrEqual(t, spins(true), waits-maxSkips)
}
