package adopt

import (
	"bytes"
	"context"
	"encoding/gob"
	"errors"
	"fmt"
	"io/fs"
	"log/slog"
	"os"
	"path"
	"slices"
	"strconv"
	"strings"
	"time"

	"golang.org/x/sys/unix"

	"agentfs/core/adopt/internal/merge"
	"agentfs/core/store"
)

// spoolDir is where a fallback's files lie while they are merged. Moving a file
// there frees its name, so that whoever writes to it can only be a writer with an
// old descriptor, and what that name gets next is another file. Each has a number,
// in the order of arrival, and a ticket beside it that says how far it has come.
const (
	spoolDir     = ".agentfs-merging"
	ticketSuffix = ".ticket"
)

// ticket is on the disk, as gob, before its file is in the spool and before each append.
type ticket = merge.Checkpoint

// remainder is what a merge had to leave, in the order of urgency.
type remainder int

const (
	nothing        remainder = iota
	openFile                 // a writer may add more
	unfinishedLine           // a writer is in the middle of a line
)

type spool struct {
	dir    *merge.Plain // the fallback
	merger *merge.Merger
	source string // for messages
	log    *slog.Logger
}

func (s spool) loadTicket(spooled string) (t ticket, _ error) {
	data, err := s.dir.ReadFile(spooled + ticketSuffix)
	if err == nil {
		err = gob.NewDecoder(bytes.NewReader(data)).Decode(&t)
	}
	return t, err
}

func (s spool) saveTicket(spooled string, t ticket) error {
	var data bytes.Buffer
	if err := gob.NewEncoder(&data).Encode(t); err != nil {
		return err
	}
	return s.dir.WriteFile(spooled+ticketSuffix, data.Bytes())
}

// list returns the paths of the spooled files, in order, and of what kills have left.
func (s spool) list() (spooled, litter []string, _ error) {
	names, err := s.dir.List(spoolDir)
	if errors.Is(err, fs.ErrNotExist) {
		return nil, nil, nil
	}
	slices.Sort(names)
	for _, name := range names {
		file, isTicket := strings.CutSuffix(name, ticketSuffix)
		_, hasFile := slices.BinarySearch(names, file)
		if !strings.Contains(name, ".") {
			spooled = append(spooled, path.Join(spoolDir, name))
		} else if !isTicket || !hasFile {
			litter = append(litter, path.Join(spoolDir, name))
		}
	}
	return spooled, litter, err
}

// holds reports whether the fallback has a file of this name, in the spool or still outside it.
func (s spool) holds(name string) bool {
	spooled, _, _ := s.list()
	_, err := s.dir.Stat(name)
	return err == nil || slices.ContainsFunc(spooled, func(file string) bool {
		t, _ := s.loadTicket(file)
		return t.Name == name
	})
}

// take moves files into the spool, and returns all that are in it.
func (s spool) take(ctx context.Context, arrived []*merge.Item) ([]string, error) {
	spooled, litter, err := s.list()
	for _, name := range litter {
		_ = s.dir.Remove(name)
	}
	if err != nil || len(arrived) == 0 {
		return spooled, err
	}
	if err := s.dir.MkdirAll(spoolDir); err != nil {
		return spooled, err
	}
	var last int64
	if len(spooled) > 0 {
		last, _ = strconv.ParseInt(path.Base(spooled[len(spooled)-1]), 10, 64)
	}
	for _, it := range arrived {
		for _, from := range it.Names {
			last++
			name := path.Join(spoolDir, fmt.Sprintf("%012d", last))
			moveErr := s.saveTicket(name, ticket{Name: from})
			if moveErr == nil {
				moveErr = s.dir.Rename(ctx, from, name, store.Replace)
			}
			if moveErr == nil {
				spooled = append(spooled, name)
				moveErr = s.dir.SyncDir(path.Dir(from)) // after a power cut, a merged file must not be back under its name
			}
			if !errors.Is(moveErr, fs.ErrNotExist) {
				err = errors.Join(err, moveErr)
			}
		}
	}
	time.Sleep(20 * time.Millisecond) // for an open(2) that had found the old name
	return spooled, errors.Join(err, s.dir.SyncDir(spoolDir), s.dir.SyncDir("."))
}

// merge takes the files that have arrived, and merges all that are in the spool.
func (s spool) merge(ctx context.Context, arrived []*merge.Item, watch func(dir string)) (left remainder, _ error) {
	spooled, err := s.take(ctx, arrived)
	if watch != nil {
		watch(spoolDir)
	}
	hasWriter := writerCheck()
	failed := map[string]bool{} // a later file's lines must not pass an earlier one's
	for _, name := range spooled {
		t, mergeErr := s.loadTicket(name)
		if mergeErr == nil && !failed[t.Name] {
			var fileLeft remainder
			fileLeft, mergeErr = s.mergeFile(ctx, name, t, hasWriter)
			left = max(left, fileLeft)
		}
		if mergeErr != nil {
			failed[t.Name] = true
			err = errors.Join(err, fmt.Errorf("cannot merge %s, which is kept as %s: %w", path.Join(s.source, t.Name), name, mergeErr))
		}
	}
	if left == nothing {
		_ = s.dir.Remove(spoolDir) // unless a file has failed
	}
	return left, err
}

// lineTimeout is how long the rest of a line is waited for.
const lineTimeout = 2 * time.Second

func (s spool) mergeFile(ctx context.Context, name string, t ticket, hasWriter func(*os.File, string) bool) (left remainder, _ error) {
	it, err := merge.Describe(s.dir, name)
	if err != nil {
		return nothing, err
	}
	in := merge.Incoming{Item: *it}
	in.Names = []string{t.Name}
	if in.Type() == unix.S_IFREG {
		f, err := s.dir.OpenFile(name, os.O_RDONLY)
		if err != nil {
			return nothing, err
		}
		defer f.Close()
		// In this order: the size of a file that has no writer is final.
		if hasWriter(f.File, name) {
			left = openFile
		}
		if in.Info, err = s.dir.Stat(name); err != nil {
			return left, err
		}
		// After a power cut, the file must not be shorter than its ticket says.
		if err := f.Sync(); err != nil {
			return left, err
		}
		in.Content = f
	}
	if in.Content != nil && merge.IsLines(t.Name) {
		if left == openFile && !t.Appending && time.Since(in.Mtime).Abs() < lineTimeout {
			if whole := merge.WholeLines(in.Content, t.Done, in.Size); whole < in.Size {
				in.Size, left = whole, unfinishedLine
			}
		}
		err = s.merger.AppendLines(ctx, in, t, func(t ticket) error { return s.saveTicket(name, t) })
	} else {
		err = s.mergeWhole(ctx, name, in, t)
	}
	if errors.Is(err, merge.ErrChanged) && left != nothing {
		return unfinishedLine, nil
	} else if err != nil || left != nothing {
		return left, err
	}
	if err := s.dir.Remove(name); err != nil {
		return nothing, err
	}
	// The file must be gone for good before its ticket is.
	if err := s.dir.SyncDir(spoolDir); err != nil {
		return nothing, err
	}
	return nothing, s.dir.Remove(name + ticketSuffix)
}

func (s spool) mergeWhole(ctx context.Context, spooled string, in merge.Incoming, t ticket) error {
	if t.Merged.IsCurrent(in.Info) { // its writer may since have renamed the stored one
		return nil
	}
	r, err := s.merger.File(ctx, in, t.Merged)
	if err == nil {
		err = s.merger.Sync()
	}
	if err != nil {
		return err
	}
	if r.Conflict != "" {
		s.log.Warn("a file was written while the mount was down, so both versions are kept", "path", path.Join(s.source, t.Name), "new", r.Conflict)
	}
	return s.saveTicket(spooled, ticket{Name: t.Name, Done: in.Size, Merged: r.Merged})
}
