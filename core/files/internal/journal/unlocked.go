package journal

import (
	"bytes"

	"agentfs/core/internal/extent"
	"agentfs/core/store"
)

// ends is a header and a last record with their stored forms, which take longer
// to make than to read.
type ends struct {
	head               header
	last               storedRecord
	headText, lastText []byte
}

// ReadUnlocked tries to fill p without the file's lock or a Refresh, which
// together take a fifth of a long read's time. It reports whether it did.
//
// It reads by what is known, and then checks that the header and the last record
// are still the known ones. Every change is committed by one of the two, before
// any byte that they describe is given up, and neither returns to such a state.
func (j *Journal) ReadUnlocked(f *store.File, blobs *extent.Reader, p []byte, off int64) bool {
	if j.last.at == 0 || int64(len(p)) > j.last.Size-off {
		return false
	}
	if _, err := j.ReadAt(f, blobs, p, off); err != nil {
		return false
	}
	if j.ends.head != j.head || j.ends.last != j.last {
		j.ends = ends{j.head, j.last, j.head.encode(), j.last.encode(nil, j.head.Salt)}
	}
	return stands(f, j.ends.lastText, j.last.at) && stands(f, j.ends.headText, 0)
}

func stands(f *store.File, text []byte, at int64) bool {
	var buf [max(firstRecord, recordSize)]byte
	_, err := f.ReadAt(buf[:len(text)], at)
	return err == nil && bytes.Equal(buf[:len(text)], text)
}
