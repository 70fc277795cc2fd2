package merge

import (
	"github.com/cespare/xxhash/v2"

	"agentfs/core/files"
	"agentfs/core/store"
)

// History is what the last merge of a source saw. Losing it costs a comparison of
// every file, and brings back what was removed from the store.
//
// It is saved as gob, so the names of its fields, and of theirs, must stay.
type History struct {
	Origin store.Origin
	Files  map[string]Merged
	Dirs   map[string]bool
}

// Merged is what is remembered of one of a source's files.
type Merged struct {
	Source SourceStamp
	// Sum is the xxHash of the source's content then, or 0 if it is not known.
	Sum uint64
	// Copy is the n of the conflictName that it is stored under.
	Copy int
	// Own is that stored file when it last held exactly the source's content. While
	// it is still so, a difference is the source's own rewrite.
	Own StoredStamp
	// Appended is the stored file as an append left it, if it differs from the source.
	Appended StoredStamp
	// Repair is the last of the Job's LossyRepairs that was dealt with.
	Repair string
}

// SourceStamp tells whether a source's file has changed.
type SourceStamp struct{ Size, Modified, Changed int64 }

// StoredStamp tells whether a stored file has been written. Unlike an inode number
// or a ctime, it survives compression and a copy of the store.
type StoredStamp struct{ Size, Modified int64 }

// IsCurrent reports whether the source's file is as it was when it was merged.
func (m Merged) IsCurrent(info files.Info) bool {
	return m.Source == SourceStamp{info.Size, info.Mtime.UnixNano(), info.Ctime.UnixNano()}
}

// sourceStampOf is the stamp to remember, taken before the file is read. If a further
// change could leave the file's ctime as it is, it equals no later stamp.
func sourceStampOf(info files.Info) SourceStamp {
	stamp := SourceStamp{info.Size, info.Mtime.UnixNano(), info.Ctime.UnixNano()}
	if !(store.Stamp{Changed: stamp.Changed}).Settled() {
		stamp.Changed = 0
	}
	return stamp
}

// StoredStampOf returns the stamp of a stored file.
func StoredStampOf(info files.Info) StoredStamp { return StoredStamp{info.Size, info.Mtime.UnixNano()} }

// ForgetSource makes every file of the source count as changed.
func (h *History) ForgetSource() {
	h.Dirs = nil
	for name, m := range h.Files {
		h.Files[name] = Merged{Copy: m.Copy, Own: m.Own}
	}
}

// NoteRemovals marks the files that the source no longer has, and reports whether there
// were any. A new file under such a name is then no rewrite of the old one. The rest is
// kept, since the agent may have moved the file, or may still add lines under its name.
func (h *History) NoteRemovals(all *Listing) (found bool) {
	present := make(map[string]bool, len(all.Files))
	for _, it := range all.Files {
		for _, name := range it.Names {
			present[name] = true
		}
	}
	for name, m := range h.Files {
		if !present[name] && m.Own != (StoredStamp{}) {
			m.Own = StoredStamp{}
			h.Files[name] = m
			found = true
		}
	}
	return found
}

// checksum returns the Sum of a source's file, and whether the file starts with all
// that it held at the last merge.
func checksum(in Incoming, last Merged) (sum uint64, onlyGrew bool, _ error) {
	hash := xxhash.New()
	add := func(chunk []byte, _ int64) error {
		_, err := hash.Write(chunk)
		return err
	}
	old := min(last.Source.Size, in.Size)
	if err := eachChunk(in.Content, old, add); err != nil {
		return 0, false, err
	}
	// An earlier release kept no sum. A rewrite would hardly leave a line's end in the same place.
	sameStart := hash.Sum64() == last.Sum || last.Sum == 0 && IsLines(in.Name()) && startsLine(in.Content, old)
	err := eachChunk(tail(in.Content, old), in.Size-old, add)
	return hash.Sum64(), sameStart && old == last.Source.Size, err
}
