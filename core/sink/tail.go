package sink

const tailSize = 51200

// tail holds the last tailSize bytes that it was given. It grows as needed,
// since most runs are short and many are kept.
type tail struct {
	ring   []byte
	oldest int // 0 until the ring is full
}

func (t *tail) add(p []byte) {
	p = p[max(0, len(p)-tailSize):]
	n := min(len(p), tailSize-len(t.ring))
	if need := len(t.ring) + n; need > cap(t.ring) {
		t.ring = append(make([]byte, 0, min(tailSize, max(need, 2*cap(t.ring)))), t.ring...)
	}
	t.ring = append(t.ring, p[:n]...)
	for p = p[n:]; len(p) > 0; p = p[n:] {
		n = copy(t.ring[t.oldest:], p)
		t.oldest = (t.oldest + n) % tailSize
	}
}

func (t *tail) String() string {
	return string(t.ring[t.oldest:]) + string(t.ring[:t.oldest])
}
