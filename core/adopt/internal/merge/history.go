package merge

import (
	"maps"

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
	// Copy is the n of the conflictName that it is stored under.
	Copy int
	// Own is that stored file when it last held exactly the source's content. While
	// it is still so, a difference is the source's own rewrite.
	Own StoredStamp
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

// KeepOnly forgets the files that the source no longer has, and reports whether
// there were any. A new file under such a name is then no rewrite of the old one.
func (h *History) KeepOnly(all *Listing) bool {
	present := make(map[string]bool, len(all.Files))
	for _, it := range all.Files {
		for _, name := range it.Names {
			present[name] = true
		}
	}
	before := len(h.Files)
	maps.DeleteFunc(h.Files, func(name string, _ Merged) bool { return !present[name] })
	return len(h.Files) < before
}
