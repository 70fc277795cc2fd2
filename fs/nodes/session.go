package nodes

import (
	"context"
	"syscall"
	"time"

	gofs "github.com/hanwen/go-fuse/v2/fs"
	"github.com/hanwen/go-fuse/v2/fuse"

	"agentfs/core/artifacts"
	"agentfs/core/sessions"
	"agentfs/core/store"
)

const (
	transcriptName = "session.jsonl"
	storedName     = "stored.jsonl"
	ctlName        = "ctl"
	artifactsName  = "artifacts"
	outputsName    = "agent"
	spillName      = "spill"
)

// sessionDir is sessions/<id>/. Any name but its own is a temporary file, as
// editors, sed and rsync make them.
type sessionDir struct {
	dirNode
	session *sessions.Session
	copy    *sessionCopy // nil unless cp or mv made the directory
}

func isSessionsOwn(name string) bool {
	switch name {
	case transcriptName, storedName, ctlName, artifactsName, outputsName, spillName:
		return true
	}
	return false
}

func (d *sessionDir) folder() artifacts.Folder { return artifacts.Of(d.tree.Store, d.session) }

func (d *sessionDir) transcriptIno() uint64 {
	return d.ino(transcriptName+d.session.Transcript().Label(), 0)
}

func (d *sessionDir) temps() artifacts.Temps { return artifacts.TempsOf(d.tree.Store, d.session) }

func (d *sessionDir) tempView() folderView { return d.view(d.temps().Folder, artifacts.Whole) }

// Getattr gives the transcript's time, so that `ls -t` sorts by activity.
func (d *sessionDir) Getattr(_ context.Context, _ gofs.FileHandle, out *fuse.AttrOut) syscall.Errno {
	stamp, err := d.session.Stat()
	d.describeDir(out, time.Unix(0, stamp.Modified))
	return d.errno("stat", "", err)
}

func (d *sessionDir) list(_ context.Context, l *listing) error {
	if !d.session.Transcript().Hidden() {
		l.addIno(transcriptName, fuse.S_IFREG, d.transcriptIno())
	}
	l.add(artifactsName, fuse.S_IFDIR)
	l.add(outputsName, fuse.S_IFDIR)
	l.add(spillName, fuse.S_IFDIR)
	return d.tempView().list(l)
}

func (d *sessionDir) lookup(ctx context.Context, name string, out *fuse.EntryOut) (*gofs.Inode, syscall.Errno) {
	if d.copy.awaits(ctx, name) {
		return nil, syscall.ENOENT
	}
	switch name {
	case transcriptName:
		t := d.session.Transcript()
		if t.Hidden() {
			return nil, syscall.ENOENT
		}
		// Not fixed: after a rename, the kernel has a temporary file under this name.
		return d.attachTranscript(ctx, name, d.tree.newTranscriptFile(t), entry{fuse.S_IFREG, d.transcriptIno(), store.RecheckAfter}, out)
	case storedName:
		return d.fixed(ctx, name, fuse.S_IFREG, func() child {
			f := &transcriptFile{transcript: d.session.Transcript(), readOnly: true, asStored: true}
			f.policy = d.tree.policyOutsideFiles(false)
			return f
		}, out)
	case ctlName:
		return d.fixed(ctx, name, fuse.S_IFREG, func() child { return &ctlFile{session: d.session} }, out)
	case artifactsName:
		return d.fixed(ctx, name, fuse.S_IFDIR, func() child { return newFolderDir(d.folder(), artifacts.ArtifactsPart) }, out)
	case outputsName:
		return d.fixed(ctx, name, fuse.S_IFDIR, func() child {
			outputs := newFolderDir(d.folder(), artifacts.OutputsPart)
			// artifacts/ is the same stored directory, and may get Finder's files of its own.
			outputs.dirNode = d.tree.keepingFinderFiles(d.session, name)
			return outputs
		}, out)
	case spillName:
		return d.fixed(ctx, name, fuse.S_IFDIR, func() child { return &spillDir{d.tree.keepingFinderFiles(d.session, name), d.session} }, out)
	}
	return d.tempView().lookup(ctx, name, out)
}

func (d *sessionDir) create(ctx context.Context, name string, flags uint32, out *fuse.EntryOut) (*gofs.Inode, gofs.FileHandle, uint32, syscall.Errno) {
	if !isSessionsOwn(name) {
		return d.tempView().create(ctx, name, flags, out)
	}
	t := d.session.Transcript()
	switch {
	case name == transcriptName && d.copy.makes(ctx, name):
	case name == transcriptName && t.Hidden():
		if err := t.Clear(ctx); err != nil {
			return nil, nil, 0, d.errno("create", name, err)
		}
	case name != transcriptName || flags&syscall.O_EXCL != 0:
		return nil, nil, 0, syscall.EEXIST
	}
	return d.openNew(ctx, t, d.transcriptIno(), flags, out)
}

func (d *sessionDir) Mkdir(ctx context.Context, name string, _ uint32, out *fuse.EntryOut) (*gofs.Inode, syscall.Errno) {
	if name == transcriptName || !d.copy.makes(ctx, name) {
		return nil, d.errno("mkdir", name, errFixed)
	}
	return d.lookup(ctx, name, out)
}

// unlink moves the content to the trash, and takes its name away until it is created or
// written again: the session itself lasts until its directory is removed.
func (d *sessionDir) unlink(ctx context.Context, name string) error {
	if !isSessionsOwn(name) {
		return d.tempView().unlink(ctx, name)
	}
	if name != transcriptName {
		return errFixed
	}
	return d.session.Transcript().Unlink(ctx, d.tree.removal(ctx))
}

// Rmdir succeeds on an empty directory and leaves it, so that `rm -r` goes on.
func (d *sessionDir) Rmdir(_ context.Context, name string) syscall.Errno {
	part := artifacts.ArtifactsPart
	if name == outputsName {
		part = artifacts.OutputsPart
	}
	names, err := d.folder().Names(part)
	if name != spillName && len(names) > 0 {
		err = artifacts.ErrNotEmpty
	}
	return d.errno("rmdir", name, err)
}

// rename is how editors save: a temporary file over the transcript, or the
// transcript away to a backup.
func (d *sessionDir) rename(ctx context.Context, name string, to *dirNode, newName string, flags uint32) error {
	err := errFixed
	switch {
	case flags&^renameNoReplace != 0:
		err = errExchange
	case to != &d.dirNode:
		err = errOtherDir
	case !isSessionsOwn(name) && !isSessionsOwn(newName):
		err = d.temps().Rename(ctx, name, d.temps().Folder, newName, flags != 0)
	case !isSessionsOwn(name) && newName == transcriptName:
		var open []*artifacts.File
		if f, ok := existing[*plainFile](&d.node, name); ok {
			open = f.openFiles()
		}
		err = d.temps().RenameOver(ctx, name, open)
	case name == transcriptName && !isSessionsOwn(newName):
		err = d.temps().RenameAway(ctx, newName)
		if f, ok := existing[*transcriptFile](&d.node, name); ok && err == nil {
			f.renamed.Store(!d.tree.cfg.Portable)
		}
	}
	return err
}
