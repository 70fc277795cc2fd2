package timestamp

import (
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func TestParseAge(t *testing.T) {
	t.Parallel()
	for text, want := range map[string]time.Duration{
		"0": 0, "90m": 90 * time.Minute, "30d": 720 * time.Hour, "1.5d": 36 * time.Hour, "2w": 336 * time.Hour, " 1h30m ": 90 * time.Minute,
	} {
		got, err := ParseAge(text)
		require.NoError(t, err, text)
		assert.Equal(t, want, got, text)
	}
	for _, text := range []string{"", "7", "-1d", "-1h", "d", "1h2d", "1..5d", "2000000d"} {
		_, err := ParseAge(text)
		assert.ErrorContains(t, err, "is not an age", text)
	}
}

func TestParseWhen(t *testing.T) {
	t.Parallel()
	now := time.Date(2026, 12, 25, 16, 46, 1, 0, time.UTC)
	local := func(day, hour, minute int) time.Time { return time.Date(2026, 12, day, hour, minute, 0, 0, time.Local) }
	for text, want := range map[string]Period{
		"1.5d":                     {now.Add(-36 * time.Hour), now.Add(-36 * time.Hour)},
		"2026-12-25":               {local(25, 0, 0), local(26, 0, 0).Add(-1)},
		" 2026-12-25 16:46 ":       {local(25, 16, 46), local(25, 16, 47).Add(-1)},
		"2026-12-25T17:46:01+0100": {now, now.Add(time.Second - 1)},
		"2026-12-25T16:46:01.5Z":   {now.Add(time.Second / 2), now.Add(time.Second / 2)},
	} {
		got, err := ParseWhen(text, now)
		require.NoError(t, err, text)
		assert.True(t, want.First.Equal(got.First) && want.Last.Equal(got.Last), "%s gives %v", text, got)
	}
	for _, text := range []string{"", "noon", "01/02/2026", "2026-13-01"} {
		_, err := ParseWhen(text, now)
		assert.ErrorContains(t, err, "is not a time", text)
	}
}
