package journal

import "agentfs/core/internal/b64"

// foreign is 1 for the bytes that cannot be part of base64.
var foreign = func() (table [256]uint8) {
	for i := range table {
		table[i] = 1
	}
	for _, c := range []byte("ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789+/=") {
		table[c] = 0
	}
	return table
}()

// leading counts the base64 characters that p starts with.
func leading(p []byte) int {
	rest := p
	// Most bytes of a transcript pass through here, so there is one branch for eight.
	for len(rest) >= 8 && foreign[rest[0]]|foreign[rest[1]]|foreign[rest[2]]|foreign[rest[3]]|
		foreign[rest[4]]|foreign[rest[5]]|foreign[rest[6]]|foreign[rest[7]] == 0 {
		rest = rest[8:]
	}
	for len(rest) > 0 && foreign[rest[0]] == 0 {
		rest = rest[1:]
	}
	return len(p) - len(rest)
}

// trailing counts the base64 characters that p ends in.
func trailing(p []byte) int {
	i := len(p)
	for i > 0 && foreign[p[i-1]] == 0 {
		i--
	}
	return len(p) - i
}

// Chunk is the bytes of one write, with the runs of base64 characters in them.
type Chunk struct {
	data []byte
	// lead and trail are the lengths of the runs at its ends, which other writes
	// may continue. If it is all one run, both are its length.
	lead, trail int
	// inner are the long runs in between.
	inner []run
}

type run struct{ start, end int }

// Scan prepares a write. It needs no lock.
func Scan(data []byte) *Chunk {
	c := &Chunk{data: data, lead: leading(data)}
	if c.lead == len(data) {
		c.trail = c.lead
		return c
	}
	// data[at-1] is foreign. A long run from at on must cover the probe, so text
	// is passed over in steps of about MinLength.
	at := c.lead + 1
	for probe := at + b64.MinLength; probe <= len(data); probe = at + b64.MinLength {
		if n := trailing(data[at:probe]); n < b64.MinLength {
			at = probe - n
			continue
		}
		end := probe + leading(data[probe:])
		if end == len(data) {
			c.trail = end - at
			return c
		}
		c.inner = append(c.inner, run{at, end})
		at = end + 1
	}
	c.trail = trailing(data[at:])
	return c
}
