package adopt

import (
	"errors"
	"io"
	"io/fs"
	"path/filepath"

	"github.com/dustin/go-humanize"
	"golang.org/x/sys/unix"

	"agentfs/core/files"
	"agentfs/core/store"
)

// Forecast is what adopting some directories would come to.
type Forecast struct {
	Files int
	// Bytes is their size, and Disk what they would take in an empty store.
	Bytes, Disk int64
}

// Estimate reads the directories' transcripts, and writes nothing.
func Estimate(dirs []Dir, progress func(done, total int64)) (forecast Forecast, err error) {
	var ranges []fileRange
	for _, dir := range dirs {
		path, err := filepath.EvalSymlinks(dir.Path)
		if errors.Is(err, fs.ErrNotExist) && dir.optional {
			continue
		} else if err != nil {
			return forecast, err
		}
		if !isDir(path) {
			return forecast, errors.New(path + " is not a directory")
		}
		all, err := scan(plainDir(path))
		if err != nil {
			return forecast, err
		}
		ranges = append(ranges, all.ranges(plainDir(path))...)
		forecast.Files, forecast.Bytes = forecast.Files+len(all.files), forecast.Bytes+all.bytes
	}
	forecast.Disk, err = estimateDisk(ranges, progress)
	return forecast, err
}

// fileRange is a part of a regular file.
type fileRange struct {
	src      plainDir
	name     string
	from, to int64
}

func (l *listing) ranges(src plainDir) (ranges []fileRange) {
	for _, it := range l.files {
		if it.Type() == unix.S_IFREG {
			ranges = append(ranges, fileRange{src, it.names[0], 0, it.Size})
		}
	}
	return ranges
}

func totalSize(ranges []fileRange) (bytes int64) {
	for _, r := range ranges {
		bytes += r.to - r.from
	}
	return bytes
}

// estimateDisk predicts what the ranges would take in an empty store.
func estimateDisk(ranges []fileRange, progress func(done, total int64)) (int64, error) {
	var estimate files.Estimate
	var done int64
	total := totalSize(ranges)
	for _, r := range ranges {
		in, err := r.src.open(r.name)
		if errors.Is(err, fs.ErrNotExist) { // its agent has removed it
			continue
		} else if err != nil {
			return 0, err
		}
		seen := &counter{done, func(n int64) { progress(n, total) }}
		err = estimate.Add(r.name, r.to-r.from, io.TeeReader(io.NewSectionReader(in, r.from, r.to-r.from), seen))
		if _ = in.Close(); err != nil {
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

// missing returns what the store lacks of some files, going by their sizes alone.
func (d *dirMerge) missing(pending []*item) (ranges []fileRange) {
	for _, it := range pending {
		r := fileRange{d.src, it.names[0], 0, min(it.contentSize(), it.Blocks*512)} // holes take no room
		if stored, err := d.tree.Stat(d.top + "/" + r.name); err == nil {
			r.from = stored.Size
		}
		if r.from < r.to {
			ranges = append(ranges, r)
		}
	}
	return ranges
}

// blockSize is the most that a file takes beyond its content.
const blockSize = 4096

// checkRoom fails with ENOSPC if the ranges would not fit into a store. It reads
// them only if their plain size would not.
func checkRoom(storeDir string, ranges []fileRange) error {
	if requireRoom(storeDir, totalSize(ranges)+blockSize*int64(len(ranges))) == nil {
		return nil
	}
	need, err := estimateDisk(ranges, func(int64, int64) {})
	if err != nil { // the copy will name that file
		return nil
	}
	return requireRoom(storeDir, need)
}

func requireRoom(dir string, need int64) error {
	var disk unix.Statfs_t
	if unix.Statfs(dir, &disk) != nil || disk.Blocks == 0 { // some filesystems do not tell
		return nil
	}
	if free := disk.Bavail * uint64(disk.Bsize); free < uint64(need) {
		return store.Errorf(unix.ENOSPC, "the copy needs about %s, and %s has %s free: %v",
			humanize.Bytes(uint64(need)), dir, humanize.Bytes(free), unix.ENOSPC)
	}
	return nil
}
