package journal

import "agentfs/core/internal/b64"

// notBase64 is 1 for the bytes that cannot be part of base64.
var notBase64 = func() (table [256]uint8) {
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
	n := leadingByTable(p[:min(len(p), b64.MinLength)])
	if n == b64.MinLength {
		// Most bytes of a transcript pass through here, and the vector decoder
		// checks them several times faster than the table.
		const step = 4 << 10
		w := workspaces.Get().(*workspace)
		defer workspaces.Put(w)
		for ; n+step <= len(p); n += step {
			if _, ok := b64.Decode(w.text[:0], p[n:n+step]); !ok {
				break
			}
		}
	}
	return n + leadingByTable(p[n:])
}

func leadingByTable(p []byte) int {
	for i, c := range p {
		if notBase64[c] != 0 {
			return i
		}
	}
	return len(p)
}

// trailing counts the base64 characters that p ends in.
func trailing(p []byte) int {
	i := len(p)
	for i > 0 && notBase64[p[i-1]] == 0 {
		i--
	}
	return len(p) - i
}

// chunk is the bytes of one write, with the runs of base64 characters in them.
type chunk struct {
	data []byte
	// lead and trail are the lengths of the runs at its ends, which other writes
	// may continue. If it is all one run, both are its length.
	lead, trail int
	// inner are the long runs in between.
	inner []run
}

type run struct{ start, end int }

func scan(data []byte) *chunk {
	c := &chunk{data: data, lead: leading(data)}
	if c.lead == len(data) {
		c.trail = c.lead
		return c
	}
	// data[at-1] is not base64. A long run from at on must cover the probe, so text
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
