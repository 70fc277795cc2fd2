package journal

import (
	"agentfs/core/blobstore"
	"agentfs/core/internal/extent"
	"agentfs/core/store"
)

// The text view is the presented file with a reference in the place of each
// blob, or part of one.

const referenceSize = int64(len("blob:sha256:") + 2*len(blobstore.Hash{}))

func reference(h blobstore.Hash) string { return "blob:sha256:" + h.String() }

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

// ReadText is ReadAt in the text view.
func (j *Journal) ReadText(f *store.File, blobs *extent.Reader, p []byte, off int64) (int, error) {
	view := j.textView()
	refs := view.Extents()
	p = p[:max(0, min(int64(len(p)), view.Size(j.last.Size)-off))]
	for done := 0; done < len(p); {
		rest, at := p[done:], off+int64(done)
		next, presented, inside := view.Locate(at)
		if inside {
			done += copy(rest, reference(refs[next].Hash)[at-refs[next].Offset:])
			continue
		}
		if next < len(refs) {
			rest = rest[:min(int64(len(rest)), refs[next].Offset-at)]
		}
		n, err := j.ReadAt(f, blobs, rest, presented)
		if done += n; err != nil {
			return done, err
		}
	}
	return len(p), nil
}
