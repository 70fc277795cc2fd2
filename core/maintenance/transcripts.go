package maintenance

import (
	"bytes"
	"fmt"
	"io"
	"io/fs"
	"path"
	"strings"

	"agentfs/core/blobstore"
	"agentfs/core/internal/persist"
	"agentfs/core/sessions"
)

// maxPerFile bounds the findings in a file that is not JSONL at all.
const maxPerFile = 1000

// transcript is a file whose lines are to be checked.
type transcript struct {
	size int64
	// inspect passes the content to judge, perhaps twice. It returns the file's
	// path in the store, which a move may have changed since it was listed.
	inspect func(judge func(io.Reader) bool) (path string, err error)
}

// isSubagent reports whether a file directly in an artifact directory is a
// subagent's transcript.
func isSubagent(base string) bool { return strings.HasSuffix(base, ".jsonl") && base[0] != '.' }

func (c *checker) listTranscripts() ([]transcript, error) {
	entries, err := sessions.NewCatalog(c.store, blobstore.New(c.store)).List()
	if err != nil {
		return nil, fmt.Errorf("cannot list %s: %w", c.store.Sessions().Path("."), cause(err))
	}
	var list []transcript
	add := func(t *sessions.Transcript, name func() string) {
		stamp, _ := t.StatStored() // inspect meets the same error
		list = append(list, transcript{stamp.Size, func(judge func(io.Reader) bool) (string, error) {
			err := t.Inspect(judge)
			return sessionTree.path(name()), err
		}})
	}
	for _, e := range entries {
		add(e.Transcript(), e.File)
		if h, err := e.Header(); err == nil && !h.Found {
			c.note(NoHeader, sessionTree.path(e.File()), "oh-my-pi will not resume it; a fork or a move adds one")
		}
		artifacts := func() string { return strings.TrimSuffix(e.File(), ".jsonl") }
		files, _ := c.store.Sessions().ReadDir(artifacts()) // findLeftovers reports the error
		for _, f := range files {
			if f.Type.IsRegular() && isSubagent(f.Name) {
				add(e.Subagent(f.Name), func() string { return path.Join(artifacts(), f.Name) })
			}
		}
	}
	c.walk(elsewhere, path.Join(archiveDir, sessionsDir), func(name string, kind fs.FileMode) error {
		if kind.IsRegular() && strings.HasSuffix(name, ".jsonl.gz") {
			list = append(list, c.archived(name))
		}
		return nil
	})
	return list, nil
}

func (c *checker) archived(name string) transcript {
	stamp, _ := c.store.Root().Stamp(name)
	return transcript{stamp.Size, func(judge func(io.Reader) bool) (string, error) {
		f, err := c.store.Root().Open(name)
		if err != nil {
			return name, err
		}
		defer f.Close()
		content, err := unzipped(f)
		if err == nil {
			judge(content)
		}
		return name, err
	}}
}

func (c *checker) note(kind Kind, path, detail string) {
	c.report.Notes = append(c.report.Notes, Finding{Kind: kind, Path: path, Detail: detail})
}

func (c *checker) checkTranscript(t transcript) {
	var faults faults
	var readErr error
	counted := &countingReader{left: t.size, count: c.advance}
	name, err := t.inspect(func(content io.Reader) bool {
		counted.Reader = content
		faults, readErr = c.checkLines(counted)
		return readErr == nil && len(faults.list) == 0
	})
	c.advance(counted.left)
	c.unreadable(name, err)
	c.unreadable(name, readErr)
	if err == nil {
		c.record(name, faults)
	}
}

func (c *checker) checkLines(content io.Reader) (found faults, err error) {
	var finder persist.RefFinder
	err = sessions.EachLine(content, func(number int64, line []byte) {
		switch {
		case line == nil:
			found.add(DamagedLine, number, fmt.Sprintf("it is longer than the limit of %d MiB", sessions.MaxLine>>20))
		case len(bytes.TrimSpace(bytes.TrimPrefix(line, []byte("\ufeff")))) == 0:
		case !persist.Valid(line):
			found.add(DamagedLine, number, "it is not JSON")
		case bytes.Contains(line, []byte(persist.RefPrefix)):
			for _, ref := range finder.Find(line) {
				if hash, ok := blobstore.ParseHash(ref.Name); ok {
					found.add(MissingBlob, number, c.lacks(blobID{sessionBlobs, hash}))
				} else {
					found.add(MissingBlob, number, fmt.Sprintf("%.80q is not a SHA-256", ref.Name))
				}
			}
		}
	})
	return found, err
}

// faults are the findings in one file.
type faults struct {
	list []Finding
	more int // left out after the last one
}

// add does nothing without a detail.
func (f *faults) add(kind Kind, line int64, detail string) {
	switch {
	case detail == "":
	case len(f.list) < maxPerFile:
		f.list = append(f.list, Finding{Kind: kind, Line: line, Detail: detail})
	default:
		f.more++
	}
}

func (c *checker) record(path string, found faults) {
	c.report.Transcripts++
	if found.more > 0 {
		found.list[len(found.list)-1].Detail += fmt.Sprintf("; %d more findings in this file are not shown", found.more)
	}
	for _, f := range found.list {
		f.Path = path
		c.report.Findings = append(c.report.Findings, f)
	}
}

// countingReader reports what is read, up to the size that was expected.
type countingReader struct {
	io.Reader
	left  int64
	count func(int64)
}

func (r *countingReader) Read(p []byte) (int, error) {
	n, err := r.Reader.Read(p)
	step := min(int64(n), r.left)
	r.left -= step
	r.count(step)
	return n, err
}
