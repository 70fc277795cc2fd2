package backup

import (
	"errors"
	"fmt"
	"io/fs"
	"path"
	"strings"
	"syscall"
	"time"

	"agentfs/core/files"
	"agentfs/core/internal/staging"
	"agentfs/core/repo"
	"agentfs/core/sessions"
	"agentfs/core/store"
	"agentfs/core/transcript"
	"agentfs/core/trash"
)

// Directories of a store, relative to it.
const (
	stateDir   = ".agentfs/"
	filesDir   = stateDir + "files"
	originsDir = stateDir + "origins"
)

// file is something that a backup holds. Its StoredPath is the one in the backup.
// Outside sessions/, only its Entry is set.
type file sessions.File

func (f file) kind() uint32    { return f.Stamp.Mode & syscall.S_IFMT }
func (f file) isDir() bool     { return f.kind() == syscall.S_IFDIR }
func (f file) isSession() bool { return f.Session != nil && f.Artifact == "" }
func (f file) inFiles() bool   { return trash.InFiles(f.Path) }

func (f file) isTranscript() bool {
	return f.Transcript != nil || f.inFiles() && f.Stamp.Regular() && files.IsTranscriptName(f.Path)
}

// places remembers where each session's file was when it was first asked for.
type places map[*sessions.Session]string

func (p places) of(s *sessions.Session) string {
	if p[s] == "" {
		p[s] = s.File()
	}
	return p[s]
}

// list returns the sessions with their artifacts, all of files/, the outputs of no
// session, oh-my-pi's archive, and the marks of adopted directories. A directory comes
// before its content, and a session before its artifacts.
func list(r *repo.Repo, places places) (found []file, _ error) {
	err := r.Sessions.Walk(func(e sessions.File) error {
		f := file(e)
		f.StoredPath = path.Join("sessions", places.of(f.Session))
		if f.Artifact != "" {
			f.StoredPath = path.Join(artifactDir(f.StoredPath), f.Artifact)
		}
		found = append(found, f)
		return nil
	})
	root := r.Store.Root()
	for _, top := range []string{filesDir, "agent", "archive", originsDir} {
		_ = root.Walk(top, func(name string, kind fs.FileMode, err error) error {
			e := transcript.Entry{Path: strings.TrimPrefix(name, stateDir), StoredPath: name, Err: err}
			if staging.Holds(e.Path) {
				return fs.SkipDir
			}
			if err == nil {
				e.Stamp, e.Err = root.Stamp(name)
			}
			if e.Err != nil || top == filesDir || kind.IsRegular() && !store.IsTemp(path.Base(name)) {
				found = append(found, file{Entry: e})
			}
			return nil
		})
	}
	return found, err
}

func (r *run) readTrash() {
	batches, _ := r.from.Trash.List() // what it cannot read explains nothing
	r.trashedAt = map[string]time.Time{}
	for _, b := range batches {
		for _, f := range b.Files {
			r.trashedAt[f.Path] = b.Time
		}
	}
}

// ErrLoss is the refusal to follow a store that has lost most of its conversations.
var ErrLoss = errors.New("they are not in its trash either")

// checkLoss refuses a run that would move most of the backup's conversations to its
// trash. It does not count those that were moved, renamed or removed through a mount.
func (r *run) checkLoss(before, now []file) error {
	r.readTrash()
	r.inodes = map[uint64]bool{}
	type content struct{ size, modified int64 }
	names, contents := map[string]int{}, map[content]bool{}
	for _, f := range now {
		r.inodes[f.Stamp.Inode] = true
		names[path.Base(f.StoredPath)]++
		contents[content{f.Stamp.Size, f.Stamp.Modified}] = true
	}
	var lost, total int
	for _, f := range before {
		if !f.isTranscript() || f.Artifact != "" {
			continue
		}
		total++
		switch name := path.Base(f.StoredPath); {
		case names[name] > 0:
			names[name]--
		case r.trashedAt[f.Path].IsZero() && !contents[content{f.Stamp.Size, f.Stamp.Modified}]:
			lost++
		}
	}
	if 2*lost > total && !r.Force {
		return fmt.Errorf("the store has lost %d of the backup's %d conversations, and %w", lost, total, ErrLoss)
	}
	return nil
}
