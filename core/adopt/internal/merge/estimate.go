package merge

import (
	"errors"
	"io"
	"io/fs"
	"os"

	"github.com/dustin/go-humanize"
	"golang.org/x/sys/unix"

	"agentfs/core/files"
	"agentfs/core/store"
)

// Range is a part of a regular file.
type Range struct {
	tree     Tree
	name     string
	from, to int64
}

// Ranges returns each regular file whole.
func (l *Listing) Ranges() (ranges []Range) {
	for _, it := range l.Files {
		if it.Type() == unix.S_IFREG {
			ranges = append(ranges, Range{l.Tree, it.Name(), 0, it.Size})
		}
	}
	return ranges
}

// Missing returns what the target lacks of some files, going by their sizes alone.
func (j *Job) Missing(pending []*Item) (ranges []Range) {
	for _, it := range pending {
		r := Range{j.From.Tree, it.Name(), 0, min(it.ContentSize(), it.Blocks*512)} // holes take no room
		if stored, err := j.target.Stat(r.name); err == nil {
			r.from = stored.Size
		}
		if r.from < r.to {
			ranges = append(ranges, r)
		}
	}
	return ranges
}

// TotalSize returns the bytes in the ranges.
func TotalSize(ranges []Range) (bytes int64) {
	for _, r := range ranges {
		bytes += r.to - r.from
	}
	return bytes
}

// EstimateDisk predicts what the ranges would take in an empty store.
func EstimateDisk(ranges []Range, progress func(done, total int64)) (int64, error) {
	var estimate files.Estimate
	var done int64
	total := TotalSize(ranges)
	for _, r := range ranges {
		in, err := r.tree.Open(r.name, os.O_RDONLY)
		if errors.Is(err, fs.ErrNotExist) { // its agent has removed it
			continue
		} else if err != nil {
			return 0, err
		}
		seen := &counter{done, func(n int64) { progress(n, total) }}
		err = estimate.Add(r.name, r.to-r.from, io.TeeReader(io.NewSectionReader(in, r.from, r.to-r.from), seen))
		if err := errors.Join(err, in.Close()); err != nil {
			return 0, err
		}
		done += r.to - r.from
		progress(done, total)
	}
	return estimate.Disk, nil
}

type counter struct {
	n      int64
	report func(int64)
}

func (c *counter) Write(p []byte) (int, error) {
	c.n += int64(len(p))
	c.report(c.n)
	return len(p), nil
}

// blockSize is the most that a file takes beyond its content.
const blockSize = 4096

// CheckRoom fails with ENOSPC if the ranges would not fit into a store. It reads
// them only if their plain size would not.
func CheckRoom(storeDir string, ranges []Range) error {
	var disk unix.Statfs_t
	if unix.Statfs(storeDir, &disk) != nil || disk.Blocks == 0 { // some filesystems do not tell
		return nil
	}
	free := disk.Bavail * uint64(disk.Bsize)
	if free >= uint64(TotalSize(ranges)+blockSize*int64(len(ranges))) {
		return nil
	}
	need, err := EstimateDisk(ranges, func(int64, int64) {})
	if err != nil || free >= uint64(need) { // the copy will name a file that cannot be read
		return nil
	}
	return store.Errorf(unix.ENOSPC, "the copy needs about %s, and %s has %s free: %v",
		humanize.Bytes(uint64(need)), storeDir, humanize.Bytes(free), unix.ENOSPC)
}
