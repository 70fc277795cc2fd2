package maintenance

import (
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"path"
	"slices"
	"strings"

	"agentfs/core/blobstore"
	"agentfs/core/files"
	"agentfs/core/internal/discard"
	"agentfs/core/sessions"
	"agentfs/core/store"
	"agentfs/core/transcript"
)

// BackupReport is the result of Backup.
type BackupReport struct {
	// Copied counts files and links, and Blobs the blobs. Bytes is the size of both.
	Copied, Blobs int
	Bytes         int64
	Unchanged     int
	// Trashed counts the files that the original no longer has.
	Trashed int
	// Problems are the files that could not be copied. The rest were.
	Problems []error
}

// backup copies stored files as they are, each under a temporary name first and
// after its blobs, so that the second store is sound at every moment.
type backup struct {
	ctx      context.Context
	from, to *store.Store
	progress func(done, total int64)

	fromFiles, toFiles *files.Tree
	catalog            *sessions.Catalog // the original's
	// placed has each session's file in the backup, which stays the same for the
	// whole run, however the original moves.
	placed      map[*sessions.Session]string
	manifest    *manifest
	linked      map[uint64]string // the first name of each inode with several
	dirty       map[storedFile]bool
	report      BackupReport
	done, total int64
}

// storedFile is a name in an area of either store.
type storedFile struct {
	area area
	name string
}

// isStaging reports whether a path in the store is a copy that adopt has not finished.
func isStaging(inStore string) bool { return strings.HasPrefix(inStore, filesDir+"/.adopting-") }

func storedAt(inStore string) storedFile {
	if name, ok := strings.CutPrefix(inStore, sessionsDir+"/"); ok {
		return storedFile{sessionTree, name}
	}
	return storedFile{elsewhere, inStore}
}

func (f storedFile) dir(st *store.Store) *store.Dir {
	dir, _ := f.area.dir(st)
	return dir
}

// at calls do with the name in a store, whose directory it makes if create is set.
func (f storedFile) at(st *store.Store, create bool, do func(*store.Location) error) error {
	l, err := f.dir(st).Locate(f.name)
	if create && gone(err) {
		if err = f.dir(st).MkdirAll(path.Dir(f.name)); err == nil {
			l, err = f.dir(st).Locate(f.name)
		}
	}
	if err != nil {
		return err
	}
	defer l.Close()
	return do(l)
}

// Backup makes or updates a second store in dir, while others write to st. Only
// with force does it update one that has been put to use since. If
// progress is not nil, it is told now and then how many bytes of how many are done.
func Backup(ctx context.Context, st *store.Store, dir string, force bool, progress func(done, total int64)) (BackupReport, error) {
	if err := checkLinks(st); err != nil {
		return BackupReport{}, err
	}
	b := &backup{ctx: ctx, from: st, progress: progress, linked: map[uint64]string{}, dirty: map[storedFile]bool{}}
	release, err := b.open(dir, force)
	if err != nil {
		return b.report, err
	}
	defer release()
	err = b.run()
	return b.report, errors.Join(err, b.finish())
}

// maxPasses bounds how often a run lists the original.
const maxPasses = 5

func (b *backup) run() (err error) {
	if b.fromFiles, err = files.Open(b.from); err != nil {
		return err
	}
	if b.toFiles, err = files.Open(b.to); err != nil {
		return err
	}
	b.catalog, b.placed = sessions.NewCatalog(b.from, blobstore.New(b.from)), map[*sessions.Session]string{}
	if err := b.followMoves(); err != nil {
		return err
	}
	old, err := listStored(b.to, sessions.NewCatalog(b.to, blobstore.New(b.to)))
	if err != nil {
		return err
	}
	if err := b.copyBlobs(); err != nil {
		return err
	}
	shown, done := map[string]string{}, map[string]bool{}
	for _, e := range old {
		shown[e.StoredPath] = e.Path
	}
	// A rename can take a file past one listing, or from its name before it is copied.
	for pass := 1; ; pass++ {
		entries, err := b.listOriginal()
		if err != nil {
			return err
		}
		fresh := slices.DeleteFunc(entries, func(e transcript.Entry) bool { return done[e.StoredPath] })
		vanished, err := b.copyAll(fresh, shown, done)
		switch {
		case err != nil:
			return err
		case pass > 1 && !vanished:
			if err := b.trashMissing(old, done); err != nil {
				return err
			}
			return b.copyDirs(filesDir)
		case pass == maxPasses: // so nothing counts as removed until the next run
			return nil
		}
	}
}

func (b *backup) copyBlobs() error {
	blobs, err := listBlobs(b.from)
	blobs = slices.DeleteFunc(blobs, func(f blobFile) bool { return f.twin })
	for _, f := range blobs {
		b.total += f.stamp.Size
	}
	for _, f := range blobs {
		if err == nil {
			err = b.step(f.path(), f.stamp.Size, b.copyBlob(f.id()))
		}
	}
	return err
}

// copyAll updates some files, and reports whether any had lost its name by then.
func (b *backup) copyAll(entries []transcript.Entry, shown map[string]string, done map[string]bool) (vanished bool, _ error) {
	for _, e := range entries {
		b.total += e.Stamp.Size
	}
	for _, e := range entries {
		err := b.update(e, shown[e.StoredPath])
		done[e.StoredPath], vanished = !gone(err), vanished || gone(err)
		if err := b.step(e.StoredPath, e.Stamp.Size, err); err != nil {
			return vanished, err
		}
	}
	return vanished, nil
}

func (b *backup) step(name string, size int64, err error) error {
	if b.done += size; b.progress != nil {
		b.progress(b.done, b.total)
	}
	return b.note(name, err)
}

// listOriginal is listStored, with each StoredPath as it is in the backup.
func (b *backup) listOriginal() ([]transcript.Entry, error) {
	entries, err := listStored(b.from, b.catalog)
	for i, e := range entries {
		if s, artifact := b.sessionOf(e); s != nil {
			if b.placed[s] == "" {
				b.placed[s] = s.File()
			}
			if entries[i].StoredPath = path.Join(sessionsDir, b.placed[s]); artifact != "" {
				entries[i].StoredPath = path.Join(strings.TrimSuffix(entries[i].StoredPath, ".jsonl"), artifact)
			}
		}
	}
	return entries, err
}

// sessionOf returns the original's session that an entry belongs to, or nil, and
// its name in the artifact directory if it is there.
func (b *backup) sessionOf(e transcript.Entry) (s *sessions.Session, artifact string) {
	parts := append(strings.SplitN(e.Path, "/", 4), "", "", "")
	if parts[0] == sessionsDir {
		s, _ = b.catalog.Get(parts[1])
	}
	return s, parts[3]
}

// note goes on after a file that has vanished or cannot be read, and not after a
// full disk or an interruption.
func (b *backup) note(name string, err error) error {
	if err = errors.Join(err, b.ctx.Err()); isFull(err) || b.ctx.Err() != nil {
		return fmt.Errorf("%s: %w", name, err)
	}
	if err != nil && !gone(err) {
		b.report.Problems = append(b.report.Problems, fmt.Errorf("%s: %w", name, err))
	}
	return nil
}

// listStored returns the regular files that a backup holds: those of both engines,
// the outputs of no session, oh-my-pi's archive, and the marks of adopted directories.
func listStored(st *store.Store, catalog *sessions.Catalog) (entries []transcript.Entry, err error) {
	add := func(e transcript.Entry) error {
		if e.Path != "" && !isStaging(e.StoredPath) {
			entries = append(entries, e)
		}
		return nil
	}
	tree, err := files.Open(st)
	if err != nil {
		return nil, err
	}
	err = errors.Join(catalog.Walk(context.Background(), add), tree.WalkNames(context.Background(), add))
	for _, top := range []string{outputsDir, archiveDir, originsDir} {
		err = errors.Join(err, walk(st.Root(), top, func(name string, kind fs.FileMode, err error) error {
			e := transcript.Entry{Path: name, StoredPath: name, Err: err}
			if err == nil {
				e.Stamp, e.Err = st.Root().Stamp(name)
			}
			if err != nil || kind.IsRegular() && !store.IsTemp(path.Base(name)) {
				entries = append(entries, e)
			}
			return nil
		}))
	}
	return entries, err
}

// copyBlob copies one that the backup lacks. It never takes a damaged one.
func (b *backup) copyBlob(id blobID) error {
	dir, top := id.area.dir(b.from)
	blob := storedFile{id.area, path.Join(top, id.hash.String())}
	stamp, err := dir.Stamp(blob.name)
	if has, missing := blob.dir(b.to).Stamp(blob.name); missing == nil && (err != nil || has.Size >= stamp.Size) {
		return nil
	}
	file, err := dir.Open(blob.name)
	if err != nil {
		return err
	}
	defer file.Close()
	digest := sha256.New()
	if _, err := io.Copy(digest, file); err != nil {
		return err
	}
	if blobstore.Hash(digest.Sum(nil)) != id.hash {
		return errors.New("its content does not match its name")
	}
	return b.copyTo(blob, file)
}

func (b *backup) copyTo(f storedFile, content *store.File) error {
	err := f.at(b.to, true, func(to *store.Location) error { return discard.CopyFile(f.dir(b.to), content, to, true) })
	if stamp, _ := content.Stamp(); err == nil {
		b.copied(f, stamp.Size)
	}
	return err
}

func (b *backup) copied(f storedFile, size int64) {
	if b.report.Bytes += size; slices.Contains(blobAreas, f.area) {
		b.report.Blobs++
	} else {
		b.report.Copied++
	}
	b.dirty[storedFile{f.area, path.Dir(f.name)}] = true
}

// syncDirs makes the names that were given so far last.
func (b *backup) syncDirs(only ...area) error {
	for d := range b.dirty {
		if len(only) == 0 || slices.Contains(only, d.area) {
			if err := d.dir(b.to).SyncUp(d.name); err != nil && !gone(err) {
				return err
			}
			delete(b.dirty, d)
		}
	}
	return nil
}

// followMoves moves the backup's sessions to the projects that the original has them in.
func (b *backup) followMoves() error {
	now, err := b.catalog.List()
	if err != nil {
		return err
	}
	then, err := sessions.NewCatalog(b.to, blobstore.New(b.to)).List()
	if err != nil {
		return err
	}
	byBase, wanted, dir := map[string]string{}, map[string]bool{}, b.to.Sessions()
	for _, e := range now {
		b.placed[e.Session], wanted[e.File()] = e.File(), true
		if _, err := dir.Stamp(e.File()); gone(err) {
			byBase[path.Base(e.File())] = e.File()
		}
	}
	for _, e := range then {
		to := byBase[path.Base(e.File())]
		if to == "" || wanted[e.File()] {
			continue
		}
		delete(byBase, path.Base(to))
		if err := dir.MkdirAll(path.Dir(to)); err != nil {
			return err
		}
		// If this is cut short after the directory, the next run moves the file.
		if err := dir.RenameNew(strings.TrimSuffix(e.File(), ".jsonl"), strings.TrimSuffix(to, ".jsonl")); err != nil && !gone(err) {
			return err
		}
		if err := dir.RenameNew(e.File(), to); err != nil {
			return err
		}
	}
	return nil
}
