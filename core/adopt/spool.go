package adopt

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path"
	"slices"
	"strconv"
	"strings"
	"time"

	"golang.org/x/sys/unix"

	"agentfs/core/files"
)

// spoolDir is where a fallback's files lie while they are merged. Moving a file
// there frees its name, so that whoever writes to it can only be a writer with an
// old descriptor, and what that name gets next is another file. Each has a number,
// in the order of arrival, and a ticket beside it that says how far it has come.
const (
	spoolDir     = ".agentfs-merging"
	ticketSuffix = ".ticket"
)

// ticket is on the disk before its file is in the spool, and before each append.
type ticket struct {
	// Name is the file's path in the site.
	Name string
	// Done is how much of the file is in the store.
	Done int64
	// Appending says that lines after Done may be in the stored transcript too,
	// somewhere after its offset At.
	Appending bool
	At        int64
	Merged    merged
}

// remainder is what a merge had to leave, in the order of urgency.
type remainder int

const (
	nothing        remainder = iota
	openFile                 // a writer may add more
	unfinishedLine           // a writer is in the middle of a line
)

type spool struct {
	root *os.Root // the fallback
	site string   // for messages
}

func lstatIn(root *os.Root, name string) (files.Info, error) {
	dir, err := root.Open(path.Dir(name))
	if err != nil {
		return files.Info{}, err
	}
	defer dir.Close()
	var st unix.Stat_t
	err = unix.Fstatat(int(dir.Fd()), path.Base(name), &st, unix.AT_SYMLINK_NOFOLLOW)
	return files.InfoOf(&st), os.NewSyscallError("stat", err)
}

// list returns the paths of the spooled files, in order, and of what kills have left.
func (s spool) list() (spooled, litter []string, err error) {
	dir, err := s.root.Open(spoolDir)
	if errors.Is(err, fs.ErrNotExist) {
		return nil, nil, nil
	} else if err != nil {
		return nil, nil, err
	}
	defer dir.Close()
	names, err := dir.Readdirnames(-1)
	slices.Sort(names)
	for _, name := range names {
		file, _ := strings.CutSuffix(name, ticketSuffix)
		if _, hasFile := slices.BinarySearch(names, file); !strings.Contains(name, ticketSuffix) {
			spooled = append(spooled, path.Join(spoolDir, name))
		} else if !hasFile || file == name {
			litter = append(litter, path.Join(spoolDir, name))
		}
	}
	return spooled, litter, err
}

func (s spool) backlog() (b Backlog, err error) {
	spooled, _, err := s.list()
	for _, name := range spooled {
		t, _ := load[ticket](s.root, name+ticketSuffix)
		if info, err := lstatIn(s.root, name); err == nil && info.Size > t.Done {
			b.Files, b.Bytes = b.Files+1, b.Bytes+info.Size-t.Done
		}
	}
	return b, err
}

// take moves files into the spool, and returns all that are in it.
func (s spool) take(arrived []*item) ([]string, error) {
	spooled, litter, err := s.list()
	for _, name := range litter {
		_ = s.root.Remove(name)
	}
	if err != nil || len(arrived) == 0 {
		return spooled, err
	}
	if err := s.root.MkdirAll(spoolDir, 0o700); err != nil {
		return spooled, err
	}
	var last int64
	if len(spooled) > 0 {
		last, _ = strconv.ParseInt(path.Base(spooled[len(spooled)-1]), 10, 64)
	}
	for _, it := range arrived {
		last++
		name := path.Join(spoolDir, fmt.Sprintf("%012d", last))
		moveErr := save(s.root, name+ticketSuffix, ticket{Name: it.names[0]})
		if moveErr == nil {
			moveErr = s.root.Rename(it.names[0], name)
		}
		if moveErr == nil {
			// After a power cut, a merged file must not be back under its name.
			spooled, moveErr = append(spooled, name), syncIn(s.root, path.Dir(it.names[0]))
		}
		if !errors.Is(moveErr, fs.ErrNotExist) {
			err = errors.Join(err, moveErr)
		}
	}
	time.Sleep(20 * time.Millisecond) // for an open(2) that had found the old name
	return spooled, errors.Join(err, syncIn(s.root, spoolDir), syncIn(s.root, "."))
}

// merge takes the files that have arrived, and merges all that are in the spool.
func (s spool) merge(ctx context.Context, m *merger, arrived []*item, opened func(*os.File)) (left remainder, err error) {
	spooled, err := s.take(arrived)
	if dir, err := s.root.Open(spoolDir); err == nil {
		opened(dir)
		_ = dir.Close()
	}
	hasWriter := writerCheck()
	failed := map[string]bool{} // a later file's lines must not pass an earlier one's
	for _, name := range spooled {
		t, mergeErr := load[ticket](s.root, name+ticketSuffix)
		if mergeErr == nil && !failed[t.Name] {
			var fileLeft remainder
			fileLeft, mergeErr = s.mergeFile(ctx, m, name, t, hasWriter)
			left = max(left, fileLeft)
		}
		if mergeErr != nil {
			failed[t.Name] = true
			err = errors.Join(err, fmt.Errorf("cannot merge %s, which is kept as %s: %w", path.Join(s.site, t.Name), name, mergeErr))
		}
	}
	if left == nothing {
		_ = s.root.Remove(spoolDir) // unless a file has failed
	}
	return left, err
}

// lineTimeout is how long the rest of a line is waited for.
const lineTimeout = 2 * time.Second

func (s spool) mergeFile(ctx context.Context, m *merger, name string, t ticket, hasWriter func(*os.File, string) bool) (left remainder, err error) {
	in := incoming{item: &item{}, name: t.Name, progress: func(int64) {}}
	if in.Info, err = lstatIn(s.root, name); err != nil {
		return nothing, err
	}
	if in.Type() == unix.S_IFLNK {
		if in.target, err = s.root.Readlink(name); err != nil {
			return nothing, err
		}
	} else {
		f, err := s.root.Open(name)
		if err != nil {
			return nothing, err
		}
		defer f.Close()
		// In this order: the size of a file that has no writer is final.
		if hasWriter(f, name) {
			left = openFile
		}
		if in.Info, err = lstatIn(s.root, name); err != nil {
			return left, err
		}
		// After a power cut, the file must not be shorter than its ticket says.
		if err := f.Sync(); err != nil {
			return left, err
		}
		in.content = f
	}
	saveTicket := func() error { return save(s.root, name+ticketSuffix, t) }
	if in.content != nil && isLines(t.Name) {
		if left == openFile && time.Since(in.Mtime).Abs() < lineTimeout {
			if whole := wholeLines(in.content, t.Done, in.Size); whole < in.Size && !t.Appending {
				in.Size, left = whole, unfinishedLine
			}
		}
		err = m.lines(ctx, in, &t, saveTicket)
	} else {
		err = s.mergeWhole(ctx, m, in, &t, saveTicket)
	}
	if errors.Is(err, errChanged) && left != nothing {
		return unfinishedLine, nil
	} else if err != nil || left != nothing {
		return left, err
	}
	if err := s.root.Remove(name); err != nil {
		return nothing, err
	}
	// The file must be gone for good before its ticket is.
	if err := syncIn(s.root, spoolDir); err != nil {
		return nothing, err
	}
	return nothing, s.root.Remove(name + ticketSuffix)
}

func (s spool) mergeWhole(ctx context.Context, m *merger, in incoming, t *ticket, saveTicket func() error) error {
	if t.Merged.Source == stampOf(in.Info) { // its writer may since have renamed the stored one
		return nil
	}
	stamp := settledStampOf(in.Info)
	r, err := m.file(ctx, in, t.Merged)
	if err == nil {
		err = m.sync()
	}
	if err != nil {
		return err
	}
	if r.other != "" {
		m.st.Log().Warn("a file was written while the mount was down, so both versions are kept",
			"path", path.Join(s.site, t.Name), "new", "files/"+r.other)
	}
	t.Merged, t.Done = r.merged, in.Size
	t.Merged.Source = stamp
	return saveTicket()
}
