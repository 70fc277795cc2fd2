package sessions

import (
	"bytes"
	"errors"
	"syscall"

	"agentfs/core/internal/persist"
)

// refusal is a write that failed. The writer's next write tells what it made of
// that: it sends the same bytes again, starts a new record or, like a program
// that prints through stdio, goes on as if they had been stored.
type refusal struct {
	err   error
	piece []byte
}

// fail notes a refused write. A line that no second try could store is given up here.
func (h *Handle) fail(err error, piece []byte) {
	h.refused = refusal{err, bytes.Clone(piece)}
	hopeless := errors.Is(err, syscall.EFBIG) || errors.Is(err, syscall.ENOMEM) || err == h.gap //nolint:errorlint // that very refusal
	if hopeless && len(h.line.held) > 0 {
		h.giveUpLine()
	}
}

// resume looks at the first write after a refused one.
func (h *Handle) resume(piece []byte) {
	if !bytes.HasPrefix(piece, h.refused.piece) && !bytes.HasPrefix(h.refused.piece, piece) {
		h.giveUpLine()
	}
	h.refused = refusal{}
}

func (h *Handle) giveUpLine() {
	h.line.reset()
	h.flushed, h.gap = 0, nil
	if !bytes.HasSuffix(h.refused.piece, []byte("\n")) {
		h.gap = h.refused.err
	}
	h.refused = refusal{}
}

// checkStart fails if text may start with the rest of a line that was given up.
func (h *Handle) checkStart(text []byte) error {
	if h.gap == nil {
		return nil
	}
	if first, _, _ := bytes.Cut(text, []byte("\n")); isBlank(first) || persist.IsObject(first) {
		return nil
	}
	return h.gap
}
