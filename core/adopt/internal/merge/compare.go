package merge

import (
	"errors"
	"os"
	"strings"

	"golang.org/x/sys/unix"

	"agentfs/core/files"
)

// action is what to do with a source's file whose name is in use in the target.
type action int

const (
	keepBoth    action = iota // try the next conflict name
	keepEqual                 // the stored file has the same content
	keepStored                // the stored file has all of it, and more
	appendRest                // the stored file is the start of it
	replaceFile               // the stored file is an earlier version, which the source has rewritten
)

// IsLines reports whether a file's writer normally only adds lines to it.
func IsLines(name string) bool { return strings.HasSuffix(name, ".jsonl") }

// compare chooses the action for a source's file and the stored file called name.
func (m *Merger) compare(in Incoming, name string, stored files.Info, last Merged) (action, error) {
	own := last.Own == StoredStampOf(stored) && stored.Type() != unix.S_IFDIR
	related, err := m.sameStart(in, name, stored)
	switch {
	case errors.Is(err, unix.EIO): // the stored one is damaged, and the source may be all that is left
		own = last.Own != StoredStamp{} && stored.Size <= in.Size
	case err != nil:
		return keepBoth, err
	case related && stored.Size == in.Size:
		return keepEqual, nil
	case related && stored.Size < in.Size:
		return appendRest, nil
	case related && (!own || IsLines(in.Name())):
		return keepStored, nil
	}
	if own {
		return replaceFile, nil
	}
	return keepBoth, nil
}

func (m *Merger) sameStart(in Incoming, name string, stored files.Info) (bool, error) {
	if stored.Type() != in.Type() {
		return false, nil
	}
	if in.Type() == unix.S_IFLNK {
		target, err := m.target.Readlink(name)
		return target == in.Target, err
	}
	f, err := m.target.Open(name, os.O_RDONLY)
	if err != nil {
		return false, err
	}
	defer f.Close()
	return sameStart(in.Content, f, min(in.Size, stored.Size))
}
