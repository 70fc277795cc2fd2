package maintenance

import (
	"cmp"
	"context"
	"fmt"
	"io/fs"
	"path"
	"runtime"
	"slices"
	"strings"
	"sync"

	"golang.org/x/sync/errgroup"

	"agentfs/core/blobstore"
	"agentfs/core/repo"
	"agentfs/core/sessions"
	"agentfs/core/store"
	"agentfs/core/transcript"
)

// The kinds of findings and notes, besides those of package transcript.
const (
	BadBlob         transcript.FaultKind = "bad-blob"
	Leftover        transcript.FaultKind = "leftover"
	InterruptedMove transcript.FaultKind = "interrupted-move"
	Unreadable      transcript.FaultKind = "unreadable"
	NoSession       transcript.FaultKind = "no-session"
	Linked          transcript.FaultKind = "linked"
)

// Finding is something that Check found.
type Finding struct {
	Kind   transcript.FaultKind `json:"kind"`
	Path   string               `json:"path"`
	Line   int64                `json:"line,omitempty"`
	Detail string               `json:"detail"`
	// Repair sets these.
	Repaired bool   `json:"repaired,omitempty"`
	MovedTo  string `json:"movedTo,omitempty"`
	// For a transcript that was repaired in place, these are where its damaged
	// form is kept, and what is lost.
	Original string `json:"original,omitempty"`
	Outcome  string `json:"outcome,omitempty"`

	stamp store.Stamp // of a bad blob or a leftover, as it was found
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
	*repo.Repo
	ctx      context.Context
	progress func(done, total int64)

	mu     sync.Mutex // guards the rest while blobs are read
	report Report
	// intact says of each blob that was read, by its path, whether it matches its name.
	intact      map[string]bool
	suspects    []Finding // what a live writer may still put right
	done, total int64
}

// Check reads every blob and every transcript. If progress is not nil, it is
// told now and then how many bytes of how many are done.
func Check(ctx context.Context, r *repo.Repo, progress func(done, total int64)) (*Report, error) {
	if err := r.CheckLinks(); err != nil {
		return nil, err
	}
	c := &checker{Repo: r, ctx: ctx, progress: progress, intact: map[string]bool{}, report: Report{Findings: []Finding{}, Notes: []Finding{}}}
	blobs, err := r.ListBlobs()
	if err != nil {
		return nil, err
	}
	transcripts, err := c.listTranscripts()
	if err != nil {
		return nil, err
	}
	for _, blob := range blobs {
		c.total += blob.Stamp.Size
	}

	c.advance(0)
	c.checkBlobs(blobs)
	c.findLeftovers()
	links, _ := sessions.Links(r.Store) // listTranscripts has met any error
	for _, link := range links {
		c.add(Finding{Kind: Linked, Path: sessionsDir + "/" + link, Detail: sessions.LinkAdvice})
	}
	if err := c.confirmSuspects(); err != nil {
		return nil, err
	}
	for _, e := range transcripts {
		c.checkTranscript(e)
	}
	for _, list := range [][]Finding{c.report.Findings, c.report.Notes} {
		slices.SortStableFunc(list, func(a, b Finding) int { return cmp.Compare(a.Path, b.Path) })
	}
	return &c.report, nil
}

func (c *checker) add(f Finding) {
	if slices.Contains([]transcript.FaultKind{transcript.NoHeader, transcript.CutShort, NoSession, Linked}, f.Kind) {
		c.report.Notes = append(c.report.Notes, f)
	} else {
		c.report.Findings = append(c.report.Findings, f)
	}
}

// noteError adds a finding for a path that could not be read, if err says so.
func (c *checker) noteError(stored string, err error) {
	if err != nil && !isGone(err) {
		c.add(Finding{Kind: Unreadable, Path: stored, Detail: cause(err).Error()})
	}
}

func (c *checker) advance(bytes int64) {
	c.done += bytes
	if c.progress != nil {
		c.progress(min(c.done, c.total), c.total)
	}
}

func (c *checker) checkBlobs(blobs []repo.Blob) {
	var readers errgroup.Group
	readers.SetLimit(runtime.GOMAXPROCS(0))
	for _, blob := range blobs {
		readers.Go(func() error {
			intact, err := c.VerifyBlob(blob.Path)
			c.mu.Lock()
			defer c.mu.Unlock()
			c.advance(blob.Stamp.Size)
			if err != nil {
				c.noteError(blob.Path, err)
				return nil
			}
			c.report.Blobs++
			if intact {
				c.intact[blob.Path] = true
			} else {
				c.suspects = append(c.suspects, Finding{Kind: BadBlob, Path: blob.Path, Detail: "its content does not match its name", stamp: blob.Stamp})
			}
			return nil
		})
	}
	_ = readers.Wait()
}

// listTranscripts lists each once, whatever its number of names. Those in oh-my-pi's
// archive have no Transcript.
func (c *checker) listTranscripts() (list []transcript.Entry, _ error) {
	add := func(e transcript.Entry) {
		list = append(list, e)
		c.total += e.Stamp.Size
	}
	err := c.Sessions.Walk(func(e sessions.File) error {
		if e.Transcript != nil { // findLeftovers reports what cannot be listed
			add(e.Entry)
		}
		return nil
	})
	if err != nil {
		return nil, err
	}
	tree, err := c.Files()
	if err != nil {
		return nil, err
	}
	seen := map[uint64]bool{}
	visit := func(e transcript.Entry) error {
		c.noteError(e.StoredPath, e.Err)
		if e.Path == "" && path.Dir(e.StoredPath) == unlinkedDir && tree.Abandoned(e) {
			c.suspectLeftover(e.StoredPath, "it was removed from files/, and no process has it open")
		} else if e.Path != "" && e.Transcript != nil && !seen[e.Stamp.Inode] {
			seen[e.Stamp.Inode] = true
			add(e)
		}
		return nil
	}
	batches, err := c.Trash.List()
	c.noteError(trashDir, err)
	_ = c.Store.Walk(path.Join(archiveDir, sessionsDir), func(stored string, kind fs.FileMode, err error) error {
		c.noteError(stored, err)
		if kind.IsRegular() && strings.HasSuffix(stored, ".jsonl.gz") {
			stamp, _ := c.Store.Stamp(stored) // checkTranscript meets the same error
			add(transcript.Entry{Path: stored, StoredPath: stored, Stamp: stamp})
		}
		return nil
	})
	if err := tree.Walk(c.ctx, visit); err != nil {
		return nil, err
	}
	err = walkTrash(c.ctx, c.Repo, batches, visit)
	return list, err
}

func (c *checker) checkTranscript(e transcript.Entry) {
	faults, err := c.faultsOf(e)
	c.advance(e.Stamp.Size)
	c.noteError(e.StoredPath, err)
	if err == nil || len(faults) > 0 {
		c.report.Transcripts++
	}
	for _, fault := range faults {
		// Mending a line is what puts a transcript into the trash.
		isAboutLines := fault.Kind == transcript.DamagedLine || fault.Kind == transcript.NoHeader
		if !isAboutLines || !store.Within(e.StoredPath, trashDir) {
			c.add(Finding{Kind: fault.Kind, Path: e.StoredPath, Line: fault.Line, Detail: fault.Detail})
		}
	}
}

func (c *checker) faultsOf(e transcript.Entry) ([]transcript.Fault, error) {
	dir := blobsDirOf(e)
	var inBatch map[blobstore.Hash]int64 // a session in the trash has its own links to its blobs
	if dir == repo.BlobsDir && store.Within(e.StoredPath, trashDir) {
		inBatch, _ = e.Transcript.Blobs(c.ctx)
	}
	problemOf := func(hash blobstore.Hash) string {
		blob := path.Join(dir, hash.String())
		intact, wasRead := c.intact[blob]
		if wasRead && !intact {
			return fmt.Sprintf("blob %s is bad", hash)
		}
		if _, linked := inBatch[hash]; wasRead || linked {
			return ""
		}
		if stamp, err := c.Store.Stamp(blob); isGone(err) || err == nil && !stamp.Regular() { // it may be newer than the list
			return fmt.Sprintf("blob %s is missing", hash)
		}
		return ""
	}
	if e.Transcript != nil {
		return e.Transcript.Check(c.ctx, problemOf)
	}
	archived, err := c.Store.Root().Open(e.StoredPath)
	if err != nil {
		return nil, err
	}
	defer archived.Close()
	content, err := unzipped(archived)
	if err != nil {
		return nil, err
	}
	return sessions.CheckLines(content, problemOf)
}
