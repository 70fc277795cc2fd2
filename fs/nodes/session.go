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

var errNotEmpty = store.Errorf(syscall.ENOTEMPTY, "it is not empty; rm -r deletes it with its content")

// sessionDir is sessions/<id>/. Any name but its own is a temporary file, as
// editors, sed and rsync make them.
type sessionDir struct {
	dirNode
	session *sessions.Session
}

var (
	_ gofs.NodeLookuper  = (*sessionDir)(nil)
	_ gofs.NodeReaddirer = (*sessionDir)(nil)
)

func isSessionsOwn(name string) bool {
	switch name {
	case transcriptName, storedName, ctlName, artifactsName, outputsName, spillName:
		return true
	}
	return false
}

func (d *sessionDir) folder() artifacts.Folder { return artifacts.Of(d.tree.store, d.session) }

func (d *sessionDir) transcriptIno() uint64 {
	return d.ino(transcriptName, d.tree.transcripts.number(d.session.Transcript()))
}

func (d *sessionDir) temps() shelf {
	return shelf{&d.node, func(create bool) (*store.Dir, string, error) {
		state, name := d.tree.store.State(), d.session.TempDir()
		if create {
			return state, name, state.MkdirAll(name)
		}
		return state, name, nil
	}, &d.node}
}

// Getattr gives the transcript's time, so that `ls -t` sorts by activity.
func (d *sessionDir) Getattr(_ context.Context, _ gofs.FileHandle, out *fuse.AttrOut) syscall.Errno {
	stamp, err := d.session.Stat()
	d.describeDir(out, time.Unix(0, stamp.Modified))
	return d.errno("stat", "", err)
}

func (d *sessionDir) Readdir(context.Context) (gofs.DirStream, syscall.Errno) {
	l := d.list(4)
	if !d.tree.transcripts.hidden(d.session.Transcript()) {
		l.addIno(transcriptName, fuse.S_IFREG, d.transcriptIno())
	}
	l.add(artifactsName, fuse.S_IFDIR)
	l.add(outputsName, fuse.S_IFDIR)
	l.add(spillName, fuse.S_IFDIR)
	return l.end(d.temps().listAll(l))
}

func (d *sessionDir) Lookup(ctx context.Context, name string, out *fuse.EntryOut) (*gofs.Inode, syscall.Errno) {
	t := d.session.Transcript()
	switch name {
	case transcriptName:
		if d.tree.transcripts.hidden(t) {
			return nil, syscall.ENOENT
		}
		// Not fixed: after a rename, the kernel has a temporary file under this name.
		f, ok := existing[*transcriptFile](&d.node, name)
		if !ok || !f.reusable() || f.renamed.Load() {
			f = &transcriptFile{transcript: t}
		}
		return d.attach(ctx, f, entry{fuse.S_IFREG, d.transcriptIno(), briefly}, out)
	case storedName:
		return d.fixed(ctx, name, fuse.S_IFREG, func() child { return &storedFile{transcript: t} }, out)
	case ctlName:
		return d.fixed(ctx, name, fuse.S_IFREG, func() child { return &ctlFile{session: d.session} }, out)
	case artifactsName:
		return d.fixed(ctx, name, fuse.S_IFDIR, func() child { return &artifactsDir{folderDir{folder: d.folder()}} }, out)
	case outputsName:
		return d.fixed(ctx, name, fuse.S_IFDIR, func() child { return &outputsDir{folderDir{folder: d.folder()}} }, out)
	case spillName:
		return d.fixed(ctx, name, fuse.S_IFDIR, func() child { return &spillDir{session: d.session} }, out)
	}
	return d.temps().lookupFile(ctx, name, out)
}

func (d *sessionDir) Create(ctx context.Context, name string, flags, _ uint32, out *fuse.EntryOut) (*gofs.Inode, gofs.FileHandle, uint32, syscall.Errno) {
	if !isSessionsOwn(name) {
		return d.temps().create(ctx, name, flags, out)
	}
	t := d.session.Transcript()
	switch {
	case name == transcriptName && d.tree.transcripts.hidden(t):
		if err := d.tree.transcripts.clear(t); err != nil {
			return nil, nil, 0, d.errno("create", name, err)
		}
		d.tree.transcripts.show(t)
	case name != transcriptName || flags&syscall.O_EXCL != 0:
		return nil, nil, 0, syscall.EEXIST
	}
	return d.openNew(ctx, &transcriptFile{transcript: t}, d.transcriptIno(), flags, out)
}

// Unlink empties the transcript and takes its name away until it is created or
// written again: the session itself lasts until its directory is removed.
func (d *sessionDir) Unlink(_ context.Context, name string) syscall.Errno {
	if !isSessionsOwn(name) {
		return d.errno("unlink", name, d.temps().remove(name))
	}
	if name != transcriptName {
		return d.refuse("unlink", name)
	}
	t := d.session.Transcript()
	err := d.tree.transcripts.clear(t)
	if err == nil {
		err = d.tree.transcripts.hide(t)
	}
	return d.errno("unlink", name, err)
}

// Rmdir succeeds on an empty directory and leaves it, so that `rm -r` goes on.
func (d *sessionDir) Rmdir(_ context.Context, name string) syscall.Errno {
	l, err := d.folder().List()
	if err == nil && (name == artifactsName && len(l.Others) > 0 || name == outputsName && len(l.Outputs) > 0) {
		err = errNotEmpty
	}
	return d.errno("rmdir", name, err)
}

// checkEmpty fails if removing the session would delete anything that shows.
func (d *sessionDir) checkEmpty() error {
	t := d.session.Transcript()
	stamp, err := t.StatStored()
	if err != nil {
		return err
	}
	kept, err := d.folder().List()
	if err != nil {
		return err
	}
	temps, err := d.temps().entries()
	if stamp.Size > 0 && !d.tree.transcripts.hidden(t) || len(kept.Outputs)+len(kept.Others)+len(temps) > 0 {
		return errNotEmpty
	}
	return err
}
