// Package artifacts numbers and finds what a session keeps beside its
// transcript: tools' full output (artifact://<n>) and subagents' outputs
// (agent://<id>). It may import store, sessions, transcript, trash, sink and jsontree.
package artifacts

import (
	"context"
	"path"
	"slices"
	"strings"

	"agentfs/core/sessions"
	"agentfs/core/store"
)

const (
	outputSuffix     = ".md"
	twinSuffix       = ".json"
	transcriptSuffix = ".jsonl"
	sharedDir        = "agent"
)

// Folder is a stored directory of ordinary files: a session's artifact directory
// or one below it, the directory of the outputs that belong to no session, or a
// session's Temps. It is created on first use, and follows its session when that
// moves. Folders can be compared.
type Folder struct {
	store   *store.Store
	dir     *store.Dir
	session *sessions.Session
	fixed   string  // its name in dir, unless it is in the artifact directory
	sub     *subdir // or nil
}

// Of returns a session's folder.
func Of(st *store.Store, s *sessions.Session) Folder {
	return Folder{store: st, dir: st.Sessions(), session: s}
}

// Shared returns the folder of the outputs that belong to no session.
func Shared(st *store.Store) Folder { return Folder{store: st, dir: st.Root(), fixed: sharedDir} }

// Session returns the folder's session, or nil.
func (f Folder) Session() *sessions.Session { return f.session }

func (f Folder) isArtifactDir() bool { return f.fixed == "" }

// at calls do with the path in f.dir of a name in the folder, and again if that
// failed because the session moved.
func (f Folder) at(name string, do func(stored string) error) error {
	if !f.isArtifactDir() {
		return do(path.Join(f.fixed, name))
	}
	return f.session.InArtifactDir(func(dir string) (err error) {
		if f.sub != nil {
			if dir, err = f.locateSub(dir); err != nil {
				return err
			}
		}
		return do(path.Join(dir, name))
	})
}

// openStored opens a name with the flags of os.OpenFile.
func (f Folder) openStored(name string, flag int) (file *store.File, err error) {
	err = f.at(name, func(stored string) (err error) {
		file, err = f.dir.OpenFile(stored, flag)
		return err
	})
	return file, err
}

func (f Folder) make(ctx context.Context) error {
	if f.isArtifactDir() {
		return f.session.MakeArtifactDir(ctx)
	}
	return f.dir.MkdirAll(f.fixed)
}

// isOutput reports whether a file is listed as an output. A *.json is only if its
// *.md is among the sorted names.
func isOutput(name string, names []string) bool {
	if id, twin := strings.CutSuffix(name, twinSuffix); twin {
		_, found := slices.BinarySearch(names, id+outputSuffix)
		return found
	}
	return isOutputName(name)
}

func isHidden(name string) bool { return store.IsTemp(name) || IsFinders(name) }

// entries lists the folder's ordinary files and directories, in order.
func (f Folder) entries() (entries []store.Entry, err error) {
	err = f.at(".", func(stored string) (err error) {
		entries, err = listVisible(f.dir, stored)
		return err
	})
	return entries, err
}

// listVisible leaves out links, special files, Finder's files and temporary files.
func listVisible(dir *store.Dir, name string) ([]store.Entry, error) {
	entries, err := dir.ReadDir(name)
	entries = slices.DeleteFunc(entries, func(e store.Entry) bool {
		return !e.Type.IsRegular() && !e.Type.IsDir() || isHidden(e.Name)
	})
	slices.SortFunc(entries, func(a, b store.Entry) int { return strings.Compare(a.Name, b.Name) })
	return entries, err
}

// OutputID returns the id of the output with this file name, if it is one.
func OutputID(name string) (id string, ok bool) {
	id, ok = strings.CutSuffix(name, outputSuffix)
	return id, ok && id != "" && id != "." && id != ".."
}
