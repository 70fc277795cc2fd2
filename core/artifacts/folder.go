// Package artifacts numbers and finds what a session keeps beside its
// transcript: tools' full output (artifact://<n>) and subagents' outputs
// (agent://<id>).
package artifacts

import (
	"errors"
	"io/fs"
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

// Folder is a session's artifact directory, or the directory of the outputs that
// belong to no session. Either is created on first use. Folders can be compared.
type Folder struct {
	dir     *store.Dir
	session *sessions.Session
}

// Of returns a session's folder.
func Of(st *store.Store, s *sessions.Session) Folder { return Folder{st.Sessions(), s} }

// Shared returns the folder of the outputs that belong to no session.
func Shared(st *store.Store) Folder { return Folder{dir: st.Root()} }

// Session returns the folder's session, or nil.
func (f Folder) Session() *sessions.Session { return f.session }

// Locate returns where the folder is now. With create it makes a missing one.
func (f Folder) Locate(create bool) (dir *store.Dir, name string, err error) {
	if f.session != nil {
		name, err = f.session.ArtifactDir(create)
		return f.dir, name, err
	}
	if create {
		err = f.dir.MkdirAll(sharedDir)
	}
	return f.dir, sharedDir, err
}

// Listing is a folder's content, each name once and in order.
type Listing struct {
	// Outputs are the *.md, their *.json twins and the subagents' *.jsonl.
	Outputs []string
	// Others are the remaining files and the directories.
	Others []store.Entry
}

// List reads the folder. One that does not exist yet is empty. Links, special
// files and agentfs's temporary files are left out.
func (f Folder) List() (Listing, error) {
	var l Listing
	entries, err := f.entries()
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return l, err
	}
	hasOutput := func(id string) bool {
		_, found := slices.BinarySearchFunc(entries, id+outputSuffix, func(e store.Entry, name string) int { return strings.Compare(e.Name, name) })
		return found
	}
	for _, e := range entries {
		id, twin := strings.CutSuffix(e.Name, twinSuffix)
		if e.Type.IsRegular() && (strings.HasSuffix(e.Name, outputSuffix) || IsTranscript(e.Name) || twin && hasOutput(id)) {
			l.Outputs = append(l.Outputs, e.Name)
		} else {
			l.Others = append(l.Others, e)
		}
	}
	return l, nil
}

func (f Folder) entries() ([]store.Entry, error) {
	dir, name, err := f.Locate(false)
	if err != nil {
		return nil, err
	}
	return Visible(dir, name)
}

// Visible lists the ordinary files and directories in a directory, in order.
func Visible(dir *store.Dir, name string) ([]store.Entry, error) {
	entries, err := dir.ReadDir(name)
	entries = slices.DeleteFunc(entries, func(e store.Entry) bool {
		return !e.Type.IsRegular() && !e.Type.IsDir() || store.IsTemp(e.Name)
	})
	slices.SortFunc(entries, func(a, b store.Entry) int { return strings.Compare(a.Name, b.Name) })
	return entries, err
}

// IsTranscript reports whether a file in a session's folder is a subagent's transcript.
func IsTranscript(name string) bool { return strings.HasSuffix(name, transcriptSuffix) }

// OutputID returns the id of the output with this file name, if it is one.
func OutputID(name string) (id string, ok bool) {
	id, ok = strings.CutSuffix(name, outputSuffix)
	return id, ok && id != "" && id != "." && id != ".."
}
