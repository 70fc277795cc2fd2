package files

import (
	"cmp"
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"io"
	"os"
	"path"
	"strings"
	"syscall"
	"time"

	"agentfs/core/blobstore"
	"agentfs/core/files/internal/journal"
	"agentfs/core/store"
)

// quarantineDir, in the state directory, has the originals of repaired files.
const quarantineDir = ".quarantine"

// lossNote, in the quarantine of one repair, has the file's path if lines of it were lost.
const lossNote = "lost-lines"

func (f *File) noteMissing(h blobstore.Hash) {
	if _, known := f.missing.Swap(h, nil); !known {
		f.tree.store.Log().Warn(fmt.Sprintf("blob %s is missing or damaged, so it reads as its reference", h), "path", f.node.Path())
	}
}

// MissingBlobs returns the blobs that reads through f have shown as references.
func (f *File) MissingBlobs() (hashes []blobstore.Hash) {
	for h := range f.missing.Range {
		hashes = append(hashes, h.(blobstore.Hash))
	}
	return hashes
}

// Repaired is the result of Repair.
type Repaired struct {
	// Original is where the damaged form is kept, relative to the store.
	Original string
	// Outcome says what was recovered and what is lost.
	Outcome string

	// lossy says that lines are lost, or may be wrong.
	lossy, wasCompressed bool
}

// Repair gives a damaged transcript a sound stored form, in place, after copying the
// original aside. It leaves out the lines that are damaged beyond what parity can rebuild.
func (t *Tree) Repair(ctx context.Context, name string) (r Repaired, err error) {
	f, err := t.openPath(ctx, name, os.O_RDWR)
	if err != nil {
		return r, err
	}
	defer f.Close()
	return f.repairWith(ctx, f.repair)
}

// Salvage is Tree.Repair without keeping the original.
func (f *File) Salvage(ctx context.Context) (Repaired, error) { return f.repairWith(ctx, f.salvage) }

// repairWith runs repair under the content lock, and compresses what was compressed before.
func (f *File) repairWith(ctx context.Context, repair func() (Repaired, error)) (r Repaired, err error) {
	err = f.locked(ctx, store.Exclusive, func() error {
		r, err = repair()
		return err
	})
	if err == nil && r.wasCompressed {
		_, _ = f.compact(ctx, false) // if it fails, the file is sound and uncompressed
	}
	return r, err
}

// repairEnd repairs a file whose damage hides where an append would go, since
// refusing would lose every later line as well. It reports whether to try again.
func (f *File) repairEnd(ctx context.Context) bool {
	return f.locked(ctx, store.Exclusive, func() error {
		j := &f.inode.journal
		if err := j.Refresh(f.stored, f.named); !errors.Is(err, journal.ErrStartLost) && (err != nil || !j.EndLost()) {
			return err
		}
		r, err := f.repair()
		if err == nil {
			f.tree.store.Log().Warn("repaired a damaged transcript to write to it: "+r.Outcome, "path", f.node.Path(), "original", r.Original)
		}
		return err
	}) == nil
}

// repair needs the content lock.
func (f *File) repair() (r Repaired, err error) {
	if isJournal, err := journal.Is(f.stored, f.named); !isJournal && !hasLostItsStart(f.stored, f.node.Path()) {
		return r, cmp.Or(err, store.Errorf(syscall.EINVAL, "it is an ordinary file"))
	}
	run := path.Join(quarantineDir, time.Now().UTC().Format("2006-01-02T15-04-05Z-")+rand.Text()[:6])
	original, err := f.copyAside(run)
	if err != nil {
		return r, fmt.Errorf("cannot keep the original: %w", err)
	}
	r, err = f.salvage()
	r.Original = original
	if err == nil && r.lossy { // the repair is done, also if there is no room for the note
		_ = f.tree.dir.WriteFile(path.Join(run, lossNote), []byte(f.node.Path()), store.Replace)
	}
	return r, err
}

// LossyRepairs returns, by a path such as files/a/b.jsonl, the name of the last repair
// that lost lines of that file. It knows those whose quarantine gc has not removed.
func (t *Tree) LossyRepairs() map[string]string {
	repairs := map[string]string{}
	runs, _ := t.dir.ReadDir(quarantineDir) // most stores have none
	for _, run := range runs {
		if name, err := t.dir.ReadFile(path.Join(quarantineDir, run.Name, lossNote)); err == nil {
			repairs[string(name)] = max(repairs[string(name)], run.Name)
		}
	}
	return repairs
}

// salvage replaces a damaged stored form with what can be recovered from it. It needs the
// content lock.
func (f *File) salvage() (r Repaired, err error) {
	scratch, err := f.tree.store.Scratch()
	if err != nil {
		return r, err
	}
	defer scratch.Close()
	f.inode.journal = journal.Journal{}
	defer f.tree.changes.Add(1)
	err = keepingTimes(f.stored, func() error {
		s, err := journal.NewSalvage(f.stored, scratch, f.tree.blobs, journalMode)
		if err != nil {
			return err
		}
		r.Outcome, r.wasCompressed = outcomeOf(s), s.Compressed()
		r.lossy = len(s.LostAfter) > 0 || s.Unverified > 0
		return s.Install()
	})
	return r, err
}

func outcomeOf(s *journal.Salvage) string {
	var losses, places []string
	for _, line := range s.LostAfter {
		place := "at the start"
		if line > 0 {
			place = fmt.Sprint("after line ", line)
		}
		places = append(places, place)
	}
	if where := strings.Join(places, " and "); s.LostBytes > 0 && where != "" {
		losses = append(losses, fmt.Sprintf("lines of %d bytes are lost, %s", s.LostBytes, where))
	} else if where != "" {
		losses = append(losses, "an unknown number are lost, "+where)
	}
	if s.Unverified > 0 {
		losses = append(losses, fmt.Sprintf("%d come from damaged compressed text, and may have wrong characters", s.Unverified))
	}
	if s.EditLost {
		losses = append(losses, "an overwrite or a truncation may be lost")
	}
	return fmt.Sprintf("%d lines are kept, and %s", s.Lines, cmp.Or(strings.Join(losses, "; "), "nothing is lost"))
}

func (f *File) copyAside(run string) (name string, err error) {
	dir := f.tree.dir
	name = path.Join(run, treeDir, strings.TrimPrefix(f.node.Path(), treeDir+"/"))
	stamp, err := f.stored.Stamp()
	if err = errors.Join(err, dir.MkdirAll(path.Dir(name))); err != nil {
		return "", err
	}
	aside, err := dir.OpenFile(name, os.O_WRONLY|os.O_CREATE|os.O_EXCL)
	if err != nil {
		return "", err
	}
	defer aside.Close()
	readable := io.NewSectionReader(journal.ZeroFilled{File: f.stored}, 0, stamp.Size)
	if _, err = io.Copy(struct{ io.Writer }{aside}, readable); err == nil { // os.File.ReadFrom would bypass Intercept
		err = dir.SyncUp(name)
	}
	if err != nil {
		_ = dir.RemoveAll(run)
	}
	return stateDir + name, err
}
