package maintenance

import (
	"cmp"
	"io/fs"
	"runtime"
	"slices"
	"sync"

	"golang.org/x/sync/errgroup"

	"agentfs/core/blobstore"
	"agentfs/core/sessions"
	"agentfs/core/store"
)

// Kind says what a Finding is about.
type Kind string

// The kinds of findings, and then of notes.
const (
	BadBlob         Kind = "bad-blob"
	MissingBlob     Kind = "missing-blob"
	DamagedLine     Kind = "damaged-line"
	DamagedFile     Kind = "damaged-file"
	Leftover        Kind = "leftover"
	InterruptedMove Kind = "interrupted-move"
	Unreadable      Kind = "unreadable"

	NoHeader  Kind = "no-header"
	CutShort  Kind = "cut-short"
	NoSession Kind = "no-session"
	Linked    Kind = "linked"
)

// Finding is something that Check found.
type Finding struct {
	Kind   Kind   `json:"kind"`
	Path   string `json:"path"` // relative to the store
	Line   int64  `json:"line,omitempty"`
	Detail string `json:"detail"`
	// Repair sets these.
	Repaired bool   `json:"repaired,omitempty"`
	MovedTo  string `json:"movedTo,omitempty"`
	// For a transcript that was repaired in place, these are where its damaged
	// form is kept, and what is lost.
	Original string `json:"original,omitempty"`
	Outcome  string `json:"outcome,omitempty"`

	movable *seenFile
}

// Repairable reports whether Repair has something to do for the finding.
func (f Finding) Repairable() bool {
	return !f.Repaired && (f.movable != nil || f.Kind == InterruptedMove || f.Kind == DamagedFile && within(f.Path, filesDir))
}

// Report is the result of Check.
type Report struct {
	// Blobs and Transcripts count what was read.
	Blobs       int       `json:"blobs"`
	Transcripts int       `json:"transcripts"`
	Findings    []Finding `json:"findings"`
	// Notes are worth knowing, and are no faults.
	Notes []Finding `json:"notes"`
}

type checker struct {
	store    *store.Store
	blobs    map[area]*blobstore.Store
	progress func(done, total int64)
	// usable says of each blob that was read whether it matches its name.
	usable map[blobID]bool

	mu          sync.Mutex // guards the rest, and usable while blobs are read
	report      Report
	suspects    []Finding // what a live writer may still put right
	done, total int64
}

// Check reads every blob and every transcript. If progress is not nil, it is
// told now and then how many bytes of how many are done.
func Check(st *store.Store, progress func(done, total int64)) (*Report, error) {
	if err := checkLinks(st); err != nil {
		return nil, err
	}
	c := &checker{
		store: st, progress: progress, usable: map[blobID]bool{},
		blobs:  map[area]*blobstore.Store{sessionBlobs: blobstore.New(st), fileBlobs: blobstore.NewForFiles(st)},
		report: Report{Findings: []Finding{}, Notes: []Finding{}},
	}
	blobs, err := listBlobs(st)
	if err != nil {
		return nil, err
	}
	blobs = slices.DeleteFunc(blobs, func(f blobFile) bool { return f.twin })
	transcripts, err := c.listTranscripts()
	if err != nil {
		return nil, err
	}
	for _, f := range blobs {
		c.total += f.stamp.Size
	}
	for _, t := range transcripts {
		c.total += t.size
	}

	c.advance(0)
	c.checkBlobs(blobs)
	c.findLeftovers()
	links, _ := sessions.Links(st) // listTranscripts has met any error
	for _, link := range links {
		c.report.Notes = append(c.report.Notes, Finding{Kind: Linked, Path: sessionsDir + "/" + link, Detail: sessions.LinkAdvice})
	}
	if err := c.confirmSuspects(); err != nil {
		return nil, err
	}
	for _, t := range transcripts {
		c.checkTranscript(t)
	}
	for _, list := range [][]Finding{c.report.Findings, c.report.Notes} {
		slices.SortStableFunc(list, func(a, b Finding) int { return cmp.Compare(a.Path, b.Path) })
	}
	return &c.report, nil
}

func (c *checker) checkBlobs(files []blobFile) {
	var readers errgroup.Group
	readers.SetLimit(runtime.GOMAXPROCS(0))
	for _, f := range files {
		readers.Go(func() error {
			intact, err := c.blobs[f.area].Verify(f.hash)
			c.mu.Lock()
			defer c.mu.Unlock()
			c.advance(f.stamp.Size)
			if err != nil {
				c.unreadable(f.path(), err)
				return nil
			}
			c.report.Blobs++
			if intact {
				c.usable[f.id()] = true
			} else {
				c.suspect(BadBlob, f.seenFile, "its content does not match its name")
			}
			return nil
		})
	}
	_ = readers.Wait()
}

func (c *checker) advance(n int64) {
	if c.done += n; c.progress != nil {
		c.progress(min(c.done, c.total), c.total)
	}
}

func (c *checker) suspect(kind Kind, s seenFile, detail string) {
	c.suspects = append(c.suspects, Finding{Kind: kind, Path: s.path(), Detail: detail, movable: &s})
}

func (c *checker) unreadable(path string, err error) {
	if err != nil && !gone(err) {
		c.report.Findings = append(c.report.Findings, Finding{Kind: Unreadable, Path: path, Detail: cause(err).Error()})
	}
}

// walk is the package's, with a finding for each directory that cannot be listed.
func (c *checker) walk(a area, top string, visit func(name string, kind fs.FileMode) error) {
	dir, _ := a.dir(c.store)
	_ = walk(dir, top, func(name string, kind fs.FileMode, err error) error {
		if err != nil {
			c.unreadable(a.path(name), err)
			return nil
		}
		return visit(name, kind)
	})
}
