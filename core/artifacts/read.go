package artifacts

import (
	"bufio"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"maps"
	"os"
	"path"
	"slices"
	"strings"
	"syscall"

	"agentfs/core/sessions"
	"agentfs/core/store"
)

// ReadOptions adjust OutputIndex.Read.
type ReadOptions struct {
	// Session is where to look. Without one, an artifact is the newest session's,
	// and an output is found as OutputIndex.Find does.
	Session *sessions.Session
	// Offset is the first line, counting from 1, and Limit the number of lines.
	// Zero stands for neither.
	Offset, Limit int
}

// Read writes the content behind artifact://<n>, agent://<id>,
// agent://<id>/<path> or agent://<id>?q=<query>. An error that matches EINVAL
// says that the request itself is wrong.
func (l *OutputIndex) Read(w io.Writer, url string, opts ReadOptions) error {
	a, err := parseURL(url)
	if err != nil {
		return err
	}
	if opts.Offset < 0 || opts.Limit < 0 {
		return store.Errorf(syscall.EINVAL, "an offset or a limit cannot be negative")
	}
	if a.extracts() && (opts.Offset != 0 || opts.Limit != 0) {
		return store.Errorf(syscall.EINVAL, "an offset or a limit cannot be combined with JSON extraction")
	}
	at, err := l.locate(a, opts.Session)
	if err != nil {
		return err
	}
	if !a.extracts() {
		return at.page(w, opts)
	}
	doc, err := l.Document(at.folder, strings.TrimSuffix(at.name, path.Ext(at.name)))
	if err != nil {
		return err
	}
	content, err := a.extract(doc.Value)
	if err == nil {
		_, err = w.Write(content)
	}
	return err
}

// SessionOf returns the session in which Read finds a URL's content when it is
// given none. That is nil for an output that belongs to no session.
func (l *OutputIndex) SessionOf(url string) (*sessions.Session, error) {
	a, err := parseURL(url)
	if err != nil {
		return nil, err
	}
	at, err := l.locate(a, nil)
	return at.folder.session, err
}

func (l *OutputIndex) locate(a address, s *sessions.Session) (located, error) {
	if a.artifact {
		return l.locateArtifact(a.id, s)
	}
	return eitherSpelling(a.id, func(id string) (located, error) { return l.locateOutput(id, s, a.extracts()) })
}

type located struct {
	folder Folder
	name   string
}

func (l *OutputIndex) locateArtifact(id string, s *sessions.Session) (located, error) {
	if s == nil && isNumber(id) {
		entries, err := l.catalog.List()
		if err != nil {
			return located{}, err
		}
		if len(entries) == 0 {
			return located{}, errNoFolder
		}
		s = entries[0].Session
	}
	f := Of(l.store, s)
	name, err := f.Artifact(id)
	if s != nil && errors.Is(err, errNoFolder) {
		err = fmt.Errorf("%w in session %s", err, s.ID())
	}
	return located{f, name}, err
}

func (l *OutputIndex) locateOutput(id string, s *sessions.Session, twinWillDo bool) (located, error) {
	f, owners := Of(l.store, s), map[string]Folder{}
	var ofSessions sessionOutputs
	var err error
	if s == nil {
		f = Shared(l.store)
		if ofSessions, err = l.index(); err != nil {
			return located{}, err
		}
		maps.Copy(owners, ofSessions.owners)
	}
	names, err := f.outputCandidates()
	if errors.Is(err, fs.ErrNotExist) && !ofSessions.anyFolder {
		return located{}, errNoFolder
	} else if ignoreMissing(err) != nil {
		return located{}, err
	}
	for _, name := range names {
		owners[name] = f
	}
	if f, ok := owners[id+outputSuffix]; ok {
		return located{f, id + outputSuffix}, nil
	}
	if f, ok := owners[id+twinSuffix]; ok && twinWillDo {
		return located{f, id + twinSuffix}, nil
	}
	var available []string
	for _, name := range slices.Sorted(maps.Keys(owners)) {
		if id, ok := OutputID(name); ok {
			available = append(available, id)
		}
	}
	return located{}, errNotFound(id, available)
}

// page copies a range of lines, of any length, in bounded memory.
func (at located) page(w io.Writer, opts ReadOptions) error {
	f, err := at.folder.openStored(at.folder.OutputPath(at.name), os.O_RDONLY)
	if err != nil {
		return err
	}
	defer f.Close()
	in, out := bufio.NewReaderSize(f, 64<<10), bufio.NewWriter(w)
	first := max(1, opts.Offset)
	for line := 1; opts.Limit == 0 || line-first < opts.Limit; {
		piece, err := in.ReadSlice('\n')
		if line >= first {
			if _, err := out.Write(piece); err != nil {
				return err
			}
		}
		if err == nil {
			line++
		} else if errors.Is(err, io.EOF) {
			break
		} else if !errors.Is(err, bufio.ErrBufferFull) {
			return err
		}
	}
	return out.Flush()
}
