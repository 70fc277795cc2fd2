package files

import (
	"cmp"
	"context"
	"io/fs"
	"os"
	"strings"

	"agentfs/core/files/internal/journal"
	"agentfs/core/store"
	"agentfs/core/transcript"
)

// stateDir leads from the store to its state directory.
const stateDir = ".agentfs/"

// Walk visits each regular file, once for each of its names. It takes no lock:
// only under the store's exclusive lock is it sure to meet a file that is being renamed.
func (t *Tree) Walk(ctx context.Context, visit func(transcript.Entry) error) error {
	w := walker{tree: t, visit: visit, now: kinds{}}
	if before := t.walked.Load(); before != nil {
		w.before = *before
	}
	for _, dir := range []string{treeDir, unlinkedDir} {
		if err := w.walk(ctx, dir); err != nil {
			return err
		}
	}
	t.walked.Store(&w.now)
	return nil
}

// WalkNames is Walk for the files that have names. It opens none, and leaves each
// Entry.Transcript nil.
func (t *Tree) WalkNames(ctx context.Context, visit func(transcript.Entry) error) error {
	return walker{tree: t, visit: visit}.walk(ctx, treeDir)
}

// kinds has the Node of each journal and nil for each ordinary file, so that the
// next walk need not open those that have not changed.
type kinds map[store.Stamp]*Node

type walker struct {
	tree        *Tree
	visit       func(transcript.Entry) error
	before, now kinds // without now, no file is opened
}

// walk visits what is below a path in the state directory.
func (w walker) walk(ctx context.Context, top string) error {
	return w.tree.dir.WalkLocations(top, func(name string, l *store.Location, kind fs.FileMode, err error) error {
		if err != nil {
			return w.visit(entryFor(name, err))
		} else if !kind.IsRegular() {
			return ctx.Err()
		}
		stamp, err := l.Stamp()
		var n *Node
		if stamp.Regular() && w.now != nil {
			n, err = w.journalAt(l, name, stamp)
		}
		if vanished(err) || err == nil && !stamp.Regular() {
			return nil
		}
		e := entryFor(name, err)
		e.Stamp = stamp
		if n != nil {
			e.Transcript = fileTranscript{n}
		}
		return cmp.Or(w.visit(e), ctx.Err())
	})
}

func entryFor(name string, err error) transcript.Entry {
	if strings.HasPrefix(name, unlinkedDir) {
		return transcript.Entry{StoredPath: stateDir + name, Err: err}
	}
	return transcript.Entry{Path: name, StoredPath: stateDir + name, Err: err}
}

// journalAt returns the Node of a regular file, or nil if it is stored as it reads.
func (w walker) journalAt(l *store.Location, name string, stamp store.Stamp) (*Node, error) {
	if !(Info{Mode: stamp.Mode, Size: stamp.Size}).mayBeJournal() {
		return nil, nil
	}
	at := position{name: name}
	if below, ok := strings.CutPrefix(name, treeDir+"/"); ok {
		at = position{w.tree.root, below}
	}
	if n, known := w.before[stamp]; known {
		w.now[stamp] = n
		if n != nil && n.Path() != name {
			n.at.Store(&at)
		}
		return n, nil
	}
	settled := stamp.Settled()
	stored, err := l.Open(os.O_RDONLY)
	if err != nil {
		return nil, err
	}
	defer stored.Close()
	var n *Node
	isJournal, err := journal.Is(stored, func() bool { return stamp.Mode&permissionBits == journalMode && IsTranscriptName(name) })
	if isJournal || err == nil && hasLostItsStart(stored, name) {
		n, err = w.tree.nodeOf(stored, at)
	}
	if after, _ := stored.Stamp(); err == nil && settled && after == stamp {
		w.now[stamp] = n
	}
	return n, err
}
