package sessions

import (
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
)

func TestSpellingsOfATime(t *testing.T) {
	want := time.Date(2020, 2, 3, 10, 0, 0, 0, time.UTC)
	for _, written := range []string{
		`"2020-02-03T10:00:00+0000"`, `"2020-02-03T11:00:00.000+01"`, `"2020-02-03 05:00:00-05:00"`, `"2020-02-03t10:00z"`,
		`"2020-02-03 10:00:00 UTC"`, `"2020-02-03 11:00:00 +0100 CET"`, `"2020-02-03 10:00:00 +0000 UTC"`, `"20200203T100000Z"`,
		`"Mon, 03 Feb 2020 10:00:00 GMT"`, `1580724000`, `1580724000000`, `"1580724000.0"`,
		want.Local().Format(`"2006-01-02T15:04:05.000000"`),
	} {
		h := headOf(t, `{"type":"session","timestamp":`+written+`}`)
		assert.True(t, want.Equal(h.Time), "%s gave %s", written, h.Time)
		assert.Empty(t, h.badTime)
	}
	for written, bad := range map[string]string{`"03/02/2020"`: "03/02/2020", `"2020"`: "2020", `true`: "true", `null`: "", `""`: ""} {
		h := headOf(t, `{"type":"session","timestamp":`+written+`}`)
		assert.Zero(t, h.Time, written)
		assert.Equal(t, bad, h.badTime)
	}
}
