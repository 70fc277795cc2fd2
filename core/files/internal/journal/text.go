package journal

import (
	"errors"
	"io"
	"syscall"

	"agentfs/core/blobstore"
	"agentfs/core/internal/extent"
	"agentfs/core/store"
)

// The text view is the presented file with a reference in the place of each
// blob, or part of one.

const referenceSize = int64(blobstore.RefLength)

func (j *Journal) textView() *extent.Index {
	if j.text == nil {
		j.text = new(extent.Index)
		for p := range j.pieces {
			if p.blob != nil {
				j.text.Add(extent.Ref{Start: p.off, End: p.off + p.length, Hash: p.blob.Hash, Length: referenceSize})
			}
		}
	}
	return j.text
}

// damagedFrom returns how many bytes from the presented offset off on a read fails
// for as it did with err, or 0 if the cause is not damage of a known extent.
func (j *Journal) damagedFrom(off int64, err error) (length int64) {
	j.piecesFrom(off, func(p piece) bool {
		if p.lost != nil {
			length = p.length
		} else if p.blob == nil && p.from < 0 && errors.Is(err, syscall.EIO) {
			length = min(p.length, j.pack.frameEnd(p.from)-p.from)
		}
		return false
	})
	return length
}

// ReadText is ReadAt in the text view. Damage reads as a line of NULs, so that it
// does not hide what follows.
func (j *Journal) ReadText(f *store.File, blobs *extent.Reader, p []byte, off int64) (int, error) {
	view := j.textView()
	refs := view.Extents()
	p = p[:max(0, min(int64(len(p)), view.Size(j.last.Size)-off))]
	for done := 0; done < len(p); {
		rest, at := p[done:], off+int64(done)
		next, presented, inside := view.Locate(at)
		if inside {
			done += copy(rest, refs[next].Hash.Reference()[at-refs[next].Offset:])
			continue
		}
		if next < len(refs) {
			rest = rest[:min(int64(len(rest)), refs[next].Offset-at)]
		}
		n, err := j.ReadAt(f, blobs, rest, presented)
		done += n
		if err != nil {
			lost := j.damagedFrom(presented+int64(n), err)
			if lost == 0 {
				return done, err
			}
			rest = rest[n:][:min(lost, int64(len(rest)-n))]
			clear(rest)
			if int64(len(rest)) == lost {
				rest[lost-1] = '\n'
			}
			done += len(rest)
		}
	}
	return len(p), nil
}

// NextText reads the first text between the presented offsets off and end, and
// returns where to go on. It passes over a damaged frame.
func (j *Journal) NextText(f *store.File, p []byte, off, end int64) (n int, next int64, err error) {
	next, err = end, io.EOF
	j.piecesFrom(off, func(text piece) bool {
		if text.blob != nil || text.lost != nil || text.off >= end {
			return text.off < end
		}
		n, err = textSource{f, j.pack}.ReadAt(p[:min(int64(len(p)), text.length)], text.from)
		next = text.off + int64(n)
		if lost := j.damagedFrom(next, err); err != nil && lost > 0 {
			next, err = next+lost, nil
		}
		return false
	})
	return n, next, err
}
