package timestamp

import (
	"fmt"
	"regexp"
	"strconv"
	"strings"
	"time"
)

var daysOrWeeks = regexp.MustCompile(`^([\d.]+)([dw])$`)

// ParseAge reads a duration that is not negative: as time.ParseDuration does, or
// in days or weeks, such as 1.5d or 2w.
func ParseAge(text string) (time.Duration, error) {
	duration := strings.TrimSpace(text)
	if match := daysOrWeeks.FindStringSubmatch(duration); match != nil {
		if count, err := strconv.ParseFloat(match[1], 64); err == nil {
			hours := map[string]float64{"d": 24, "w": 7 * 24}[match[2]]
			duration = fmt.Sprintf("%fh", count*hours)
		}
	}
	age, err := time.ParseDuration(duration)
	if err != nil || age < 0 {
		return 0, fmt.Errorf("%q is not an age: give 0, or one such as 30m, 12h, 7d or 2w", text)
	}
	return age, nil
}

// Period is the span that a typed time stands for: a date is a whole day, and
// 16:46 a whole minute. Both ends belong to it.
type Period struct{ First, Last time.Time }

// ParseWhen reads an age before now, or a date with or without a time, which is
// local unless it has a zone.
func ParseWhen(text string, now time.Time) (Period, error) {
	if age, err := ParseAge(text); err == nil {
		return Period{now.Add(-age), now.Add(-age)}, nil
	}
	moment := strings.Replace(strings.TrimSpace(text), " ", "T", 1)
	for _, zone := range []string{"", "Z07:00", "Z0700"} {
		if t, err := time.ParseInLocation(time.DateOnly+zone, moment, time.Local); err == nil {
			return Period{t, t.AddDate(0, 0, 1).Add(-1)}, nil
		}
		if t, err := time.ParseInLocation("2006-01-02T15:04"+zone, moment, time.Local); err == nil {
			return Period{t, t.Add(time.Minute - 1)}, nil
		}
		if t, err := time.ParseInLocation("2006-01-02T15:04:05"+zone, moment, time.Local); err == nil {
			if t.Nanosecond() != 0 {
				return Period{t, t}, nil
			}
			return Period{t, t.Add(time.Second - 1)}, nil
		}
	}
	return Period{}, fmt.Errorf(`%q is not a time: give one such as 2026-03-04 or "2026-03-04 16:46", or an age such as 12h, 7d or 2w`, text)
}
