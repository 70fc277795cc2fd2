package maintenance

import (
	"context"
	"fmt"
	"io/fs"
	"path"
	"slices"
	"strings"

	"agentfs/core/blobstore"
	"agentfs/core/files"
	"agentfs/core/sessions"
	"agentfs/core/store"
	"agentfs/core/transcript"
	"agentfs/core/trash"
)

// eachFile visits the files of the engines whose blobs are in the given areas.
func eachFile(st *store.Store, areas []area, visit func(blobs area, e transcript.Entry) error) error {
	for _, a := range areas {
		var tree transcript.Tree = sessions.NewCatalog(st, blobstore.New(st))
		if a == fileBlobs {
			var err error
			if tree, err = files.Open(st); err != nil {
				return err
			}
		}
		if err := tree.Walk(context.Background(), func(e transcript.Entry) error { return visit(a, e) }); err != nil {
			return err
		}
	}
	return nil
}

// pending is a transcript that is still to be checked.
type pending struct {
	path  string // in the store
	size  int64
	check func() ([]transcript.Fault, error)
}

// listTranscripts lists each once, whatever its number of names.
func (c *checker) listTranscripts() (list []pending, err error) {
	seen := map[uint64]bool{}
	err = eachFile(c.store, blobAreas, func(blobs area, e transcript.Entry) error {
		switch {
		case e.Err != nil && blobs == fileBlobs: // findLeftovers meets the others
			c.unreadable(e.StoredPath, e.Err)
		case e.Path == "":
			c.findAbandoned(e)
		case e.Transcript != nil && (blobs == sessionBlobs || !seen[e.Stamp.Inode]):
			seen[e.Stamp.Inode] = blobs == fileBlobs
			list = append(list, pending{e.StoredPath, e.Stamp.Size, func() ([]transcript.Fault, error) {
				return e.Transcript.Check(context.Background(), c.lacks(blobs))
			}})
		}
		return nil
	})
	batches, listErr := trash.Open(c.store).List()
	c.unreadable(trashDir, listErr)
	_ = eachTrashed(c.store, batches, func(blobs area, e transcript.Entry) error {
		if c.unreadable(e.StoredPath, e.Err); e.Transcript != nil {
			list = append(list, pending{e.StoredPath, e.Stamp.Size, func() ([]transcript.Fault, error) { return c.checkTrashed(blobs, e) }})
		}
		return nil
	})
	c.walk(elsewhere, path.Join(archiveDir, sessionsDir), func(name string, kind fs.FileMode) error {
		if stamp, _ := c.store.Root().Stamp(name); kind.IsRegular() && strings.HasSuffix(name, ".jsonl.gz") {
			list = append(list, pending{name, stamp.Size, func() ([]transcript.Fault, error) { return c.checkArchived(name) }})
		}
		return nil
	})
	return list, err
}

// findAbandoned judges a file that was removed while a mount had it open.
func (c *checker) findAbandoned(e transcript.Entry) {
	if tree, err := files.Open(c.store); err == nil && path.Dir(e.StoredPath) == unlinkedDir && tree.Abandoned(e) {
		c.suspectLeftover(unlinkedFiles, e.StoredPath, "it was removed from files/, and no process has it open")
	}
}

// checkTrashed leaves out the faults of lines: mending one is what puts it in the trash.
func (c *checker) checkTrashed(blobs area, e transcript.Entry) ([]transcript.Fault, error) {
	shown, _ := e.Transcript.Blobs(context.Background()) // with those that only its batch has
	faults, err := e.Transcript.Check(context.Background(), func(hash blobstore.Hash) string {
		_, listed := c.usable[blobID{blobs, hash}]
		if _, spare := shown[hash]; spare && !listed && blobs == sessionBlobs {
			return ""
		}
		return c.lacks(blobs)(hash)
	})
	return slices.DeleteFunc(faults, func(f transcript.Fault) bool {
		return f.Kind == transcript.DamagedLine || f.Kind == transcript.NoHeader
	}), err
}

func (c *checker) checkArchived(name string) ([]transcript.Fault, error) {
	f, err := c.store.Root().Open(name)
	if err != nil {
		return nil, err
	}
	defer f.Close()
	content, err := unzipped(f)
	if err != nil {
		return nil, err
	}
	return sessions.CheckLines(content, c.lacks(sessionBlobs))
}

func (c *checker) checkTranscript(t pending) {
	faults, err := t.check()
	c.advance(t.size)
	if c.unreadable(t.path, err); err == nil || len(faults) > 0 {
		c.report.Transcripts++
	}
	for _, fault := range faults {
		list := &c.report.Findings
		if fault.Kind == transcript.CutShort || fault.Kind == transcript.NoHeader {
			list = &c.report.Notes
		}
		*list = append(*list, Finding{Kind: Kind(fault.Kind), Path: t.path, Line: fault.Line, Detail: fault.Detail})
	}
}

// lacks returns a function that says what is wrong with a blob of an area, or "".
func (c *checker) lacks(a area) func(blobstore.Hash) string {
	return func(hash blobstore.Hash) string {
		usable, read := c.usable[blobID{a, hash}]
		if read && !usable {
			return fmt.Sprintf("blob %s is bad", hash)
		}
		if !read { // it may have been stored since the blobs were listed
			if _, err := c.blobs[a].Stat(hash); gone(err) {
				return fmt.Sprintf("blob %s is missing", hash)
			}
		}
		return ""
	}
}
