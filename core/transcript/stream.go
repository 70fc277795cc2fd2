package transcript

import (
	"errors"
	"io"
)

// Stream is an io.ReaderAt for the output of a decompressor. It is made for reading
// forward: to go back, it starts again. It is not safe for concurrent use.
type Stream struct {
	// Start returns the content from its first byte.
	Start func() (io.Reader, error)

	rest io.Reader // the content from the offset at on
	at   int64
}

// ReadAt implements io.ReaderAt.
func (s *Stream) ReadAt(p []byte, off int64) (int, error) {
	if s.rest == nil || off < s.at {
		rest, err := s.Start()
		if err != nil {
			return 0, err
		}
		s.rest, s.at = rest, 0
	}
	skipped, err := io.CopyN(io.Discard, s.rest, off-s.at)
	s.at += skipped
	if err != nil {
		return 0, err
	}
	n, err := io.ReadFull(s.rest, p)
	s.at += int64(n)
	if errors.Is(err, io.ErrUnexpectedEOF) {
		err = io.EOF
	}
	return n, err
}
