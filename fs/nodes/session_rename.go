package nodes

import (
	"context"
	"errors"
	"io"
	"io/fs"
	"math"
	"os"
	"path"
	"syscall"
	"time"

	gofs "github.com/hanwen/go-fuse/v2/fs"

	"agentfs/core/sessions"
)

// Rename is how editors save: a temporary file over the transcript, or the
// transcript away to a backup.
func (d *sessionDir) Rename(_ context.Context, name string, newParent gofs.InodeEmbedder, newName string, flags uint32) syscall.Errno {
	err := checkRenameFlags(flags)
	switch {
	case err != nil:
	case newParent.EmbeddedInode() != d.EmbeddedInode():
		err = errOtherDir
	case !isSessionsOwn(name) && !isSessionsOwn(newName):
		err = d.temps().rename(name, d.temps(), newName, flags)
	case !isSessionsOwn(name) && newName == transcriptName:
		err = d.renameOver(name)
	case name == transcriptName && !isSessionsOwn(newName):
		err = d.renameAway(newName)
	default:
		err = errFixed
	}
	return d.errno("rename", name, err)
}

func (d *sessionDir) renameOver(name string) error {
	dir, stored, err := d.temps().path(name, false)
	if err != nil {
		return err
	}
	temp, err := dir.Open(stored)
	if err != nil {
		return err
	}
	defer temp.Close()
	info, err := temp.Stat()
	if err != nil {
		return err
	}
	t := d.session.Transcript()
	if err := t.Replace(temp); err != nil {
		return err
	}
	d.tree.transcripts.show(t)
	// The content is in place, so the rename has succeeded whatever follows.
	err = errors.Join(t.Chmod(info.Mode().Perm()), t.Chtimes(time.Time{}, info.ModTime()), dir.Remove(stored))
	if f, ok := existing[*plainFile](&d.node, name); ok {
		err = errors.Join(err, f.become(t, info.Size()))
	}
	if err != nil {
		d.tree.log.Warn("the transcript was replaced, but not all of the rename was done", "session", d.session.ID(), "cause", err)
	}
	return nil
}

// renameAway gives the new name a copy. The stored session keeps its content
// until another takes its place, so an editor that dies now has lost nothing.
func (d *sessionDir) renameAway(newName string) error {
	if isFinders(newName) {
		return errFinder
	}
	t := d.session.Transcript()
	dir, stored, err := d.temps().path(newName, true)
	if err != nil {
		return err
	}
	// Or a check would take the copy for a leftover while it waits for the disk.
	unpin, err := d.tree.store.Pin()
	if err != nil {
		return err
	}
	defer unpin()
	temp, err := dir.CreateTemp(path.Dir(stored))
	if err != nil {
		return err
	}
	defer temp.Discard()
	stamp, err := t.StatStored()
	if err == nil {
		err = copyTranscript(temp, t)
	}
	if err == nil {
		err = errors.Join(temp.Sync(), temp.Chmod(fs.FileMode(stamp.Mode).Perm()),
			dir.Chtimes(temp.Name(), time.Time{}, time.Unix(0, stamp.Modified)))
	}
	if err == nil {
		err = dir.Rename(temp.Name(), stored)
	}
	if err != nil {
		return err
	}
	if f, ok := existing[*transcriptFile](&d.node, transcriptName); ok {
		f.renamed.Store(true)
	}
	// By the size from before the copy: if a line came since, the name stays.
	d.tree.transcripts.hideAt(t, stamp.Size)
	return nil
}

func copyTranscript(w io.Writer, t *sessions.Transcript) error {
	h, err := t.Open(os.O_RDONLY)
	if err != nil {
		return err
	}
	defer h.Close()
	_, err = io.CopyBuffer(struct{ io.Writer }{w}, io.NewSectionReader(h, 0, math.MaxInt64), make([]byte, 1<<20))
	return err
}
