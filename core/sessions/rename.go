package sessions

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"math"
	"path"
	"syscall"
	"time"

	"agentfs/core/internal/extent"
	"agentfs/core/store"
	"agentfs/core/transcript"
	"agentfs/core/trash"
)

// RenameArtifact gives something in the artifact directory a name in that of the
// session to. With exclusive it fails if that name is taken. Open transcripts
// follow their files, and one that gets an ordinary name takes its images along.
func (s *Session) RenameArtifact(ctx context.Context, name string, to *Session, newName string, exclusive bool) error {
	c := s.catalog
	if s == to && name == newName {
		return nil
	}
	// The file may refer to blobs, and gc must find it under one name or the other.
	unlockStore, err := c.store.LockShared(ctx)
	if err != nil {
		return err
	}
	defer unlockStore()
	if err := to.MakeArtifactDir(ctx); err != nil {
		return err
	}
	rename := func(from string) error {
		it := to.item(newName)
		unlock, err := c.lock(ctx, false) // so that neither session moves
		if err != nil {
			return err
		}
		defer unlock()
		from, target := path.Join(artifactDir(s.File()), from), path.Join(artifactDir(to.File()), newName)
		if exclusive {
			return c.dir.RenameNew(from, target)
		}
		var guard trash.Guard
		defer guard.Settle(true, func(old string) bool { return c.startsWith(target, old, it) })
		return c.replaceKeeping(&guard, it, target, func() error { return c.dir.Rename(from, target) })
	}
	t := s.known(name)
	if stamp, err := s.stamp(name); err != nil {
		return err
	} else if !stamp.Regular() {
		if err := s.checkDirRename(name, newName); err != nil {
			return err
		}
		return rename(name)
	} else if IsSubagent(name) {
		t = s.Subagent(name)
	}
	replaces, _ := to.stamp(newName)
	replacesTranscript := replaces.Regular() && IsSubagent(newName)
	switch {
	case t == nil && replacesTranscript: // an edit, as by sed -i: writers go on in the new file
		old := to.Subagent(newName)
		stamp, err := old.lock(ctx, forReading)
		if err != nil {
			return err
		}
		defer old.unlock()
		return old.dropName(stamp, superseded, func() error { return rename(name) })
	case t == nil:
		return rename(name)
	}

	// Two transcripts are locked at once only here, so one rename runs at a time.
	if err := c.renaming.Acquire(ctx); err != nil {
		return err
	}
	defer c.renaming.Unlock()
	stamp, err := t.lock(ctx, forReading)
	if err != nil {
		return err
	}
	defer t.unlock()
	switch {
	case replacesTranscript:
		err = to.Subagent(newName).remove(ctx, func() error { return rename(name) })
	case IsSubagent(newName) || !IsSubagent(name):
		err = rename(name)
	default:
		err = t.expand(stamp, rename)
	}
	if err == nil {
		t.rename(to, newName)
	}
	return err
}

// checkDirRename refuses to take nested subagents' transcripts to where they would
// be ordinary files, without their images. On EXDEV, mv copies them instead.
func (s *Session) checkDirRename(dir, newDir string) error {
	return s.eachArtifact(dir, func(name string, _ error) error {
		if IsSubagent(name) && !IsSubagent(newDir+name[len(dir):]) {
			return store.Errorf(syscall.EXDEV, "it holds subagents' transcripts, so it must be copied")
		}
		return nil
	})
}

// startsWith reports whether a name below sessions/ starts with an old version, as
// that is stored or, since a renamed file keeps its images inline, as it reads.
func (c *Catalog) startsWith(name, old string, it trash.Item) bool {
	now, err := c.dir.Open(name)
	if err != nil {
		return false
	}
	defer now.Close()
	if same := trash.StartsWithStored(now, c.store, old); same || len(it.Blobs) == 0 {
		return same
	}
	h, err := c.inTrash(old).Open(context.Background(), syscall.O_RDONLY)
	if err != nil {
		return false
	}
	defer h.Close()
	return trash.StartsWith(now, transcript.ReaderAt(context.Background(), h.Pread))
}

// expand renames a subagent's locked transcript to an ordinary file. If it has
// images, a copy with those in place gets the new name before the old one goes.
func (t *Transcript) expand(stamp store.Stamp, rename func(from string) error) error {
	n, dir := t.name.Load(), t.catalog.dir
	if err := t.updateIndex(stamp); err != nil {
		return err
	}
	if len(t.index.Extents()) == 0 {
		return rename(n.subagent)
	}
	var temp *store.File
	err := n.session.at(".", func(artifacts string) (err error) {
		temp, err = dir.CreateTemp(artifacts)
		return err
	})
	if err != nil {
		return err
	}
	defer temp.Discard()
	blobs := extent.Reader{Blobs: t.catalog.blobs}
	defer blobs.Close()
	err = copyOutAndSync(temp, stamp, transcript.ReaderAt(context.Background(), func(_ context.Context, p []byte, off int64) (int, error) {
		return endIfShort(p)(blobs.ReadAt(p, off, &t.index.Index, t.file, stamp.Size))
	}))
	var copied store.Stamp
	if err == nil {
		copied, err = temp.Stamp()
	}
	if err == nil {
		_, err = t.linkIfOpen(stamp, fate(fmt.Sprintf(copiedTo, copied.Inode))) // for other processes
	}
	if err == nil {
		err = rename(path.Base(temp.Name()))
	}
	if err != nil {
		return err
	}
	t.closeFile()
	return t.atName(dir.Remove)
}

// CopyTo writes the transcript to an empty file as it reads, with its mode and
// time, and waits for the disk. It returns the stored file's stamp from before that.
func (t *Transcript) CopyTo(ctx context.Context, file *store.File) (store.Stamp, error) {
	h, err := t.Open(ctx, syscall.O_RDONLY)
	if err != nil {
		return store.Stamp{}, err
	}
	defer h.Close()
	stamp, err := t.StatStored()
	if err != nil {
		return stamp, err
	}
	return stamp, copyOutAndSync(file, stamp, transcript.ReaderAt(ctx, h.Pread))
}

// copyOut fills an empty file, and gives it the mode and the mtime of like.
func copyOut(file *store.File, like store.Stamp, content io.Reader) error {
	if _, err := io.CopyBuffer(struct{ io.Writer }{file}, content, make([]byte, maxPiece)); err != nil {
		return err
	}
	return errors.Join(file.Chmod(fs.FileMode(like.Mode).Perm()), file.SetTimes(time.Now(), time.Unix(0, like.Modified)))
}

func copyOutAndSync(file *store.File, like store.Stamp, content io.ReaderAt) error {
	return cmp.Or(copyOut(file, like, io.NewSectionReader(content, 0, math.MaxInt64)), file.Sync())
}
