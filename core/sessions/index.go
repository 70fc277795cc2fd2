package sessions

import (
	"errors"
	"hash/maphash"
	"io"
	"io/fs"
	"log/slog"

	"agentfs/core/blobstore"
	"agentfs/core/internal/extent"
	"agentfs/core/internal/persist"
	"agentfs/core/store"
)

// index is a transcript's extent index, with what is needed to keep it true. It
// is always made from the stored bytes, whoever wrote them.
type index struct {
	extent.Index
	stamp   store.Stamp // of the file that it describes
	repairs uint64
	// whole is where the last whole line ends, and seam a hash of the bytes just
	// before: while those stay, a file that has grown was appended to.
	whole int64
	seam  uint64
	// synced is the offset before which the blobs are known to be on the disk.
	synced int64
	// lines counts the LFs before counted.
	lines, counted int64

	missing map[blobstore.Hash]bool
	escaped map[blobstore.Hash]bool // survives reset
}

func (x *index) reset() { *x = index{escaped: x.escaped} }

func (x *index) describes(stamp store.Stamp, c *Catalog) bool {
	return x.stamp == stamp && x.repairs == c.blobs.Repairs()
}

// update brings the index to the state stamp of the locked file.
func (x *index) update(file io.ReaderAt, stamp store.Stamp, c *Catalog) error {
	if x.describes(stamp, c) {
		return nil
	}
	repairs := c.blobs.Repairs()
	appended := stamp.Inode == x.stamp.Inode && stamp.Size != x.stamp.Size && stamp.Size >= x.whole &&
		repairs == x.repairs && seamAt(file, x.whole) == x.seam
	if !appended {
		x.reset()
	}
	x.Cut(x.whole)
	whole, err := findRefs(file, x.whole, stamp.Size, func(line int64, ref persist.Ref) error {
		return x.add(line, ref, c)
	})
	if err != nil {
		x.reset()
		return err
	}
	x.stamp, x.repairs, x.whole, x.seam = stamp, repairs, whole, seamAt(file, whole)
	return nil
}

var seamSeed = maphash.MakeSeed()

func seamAt(file io.ReaderAt, end int64) uint64 {
	var buf [512]byte
	size := min(end, int64(len(buf)))
	n, _ := file.ReadAt(buf[:size], end-size) // a failure gives another hash, and so a rebuild
	return maphash.Bytes(seamSeed, buf[:n])
}

func (x *index) add(line int64, found persist.Ref, c *Catalog) error {
	hash, ok := blobstore.ParseHash(found.Name)
	if !ok {
		name := string(found.Name[:min(len(found.Name), 80)])
		c.warned.warn(c.store.Log(), name, "a reference has no valid hash, and reads as it is", slog.String("reference", persist.RefPrefix+name))
		return nil
	}
	size, err := c.blobSize(hash)
	if err != nil {
		if x.missing == nil {
			x.missing = map[blobstore.Hash]bool{}
		}
		x.missing[hash] = true
		c.warned.warn(c.store.Log(), hash.String(), "a blob is missing, and its reference reads as it is",
			slog.String("blob", hash.String()), slog.String("cause", err.Error()))
		return nil
	}
	ref := extent.NewRef(line+int64(found.Start), line+int64(found.End), hash, size, found.Form)
	if ref.Form == extent.Text && x.escaped[hash] {
		ref.Form = extent.Escaped
		if ref.Length, err = extent.EscapedLength(c.blobs, hash); err != nil {
			return err
		}
	}
	x.Add(ref)
	return nil
}

// blobSize takes an empty file for a missing blob: a power cut leaves those, and
// showing "" would lose the reference in the next copy or edit.
func (c *Catalog) blobSize(hash blobstore.Hash) (int64, error) {
	info, err := c.blobs.Stat(hash)
	if err != nil {
		return 0, err
	}
	if info.Size() == 0 && hash != blobstore.Sum(nil) {
		return 0, errors.Join(fs.ErrNotExist, errors.New("its file is empty"))
	}
	return info.Size(), nil
}

// retryMissing has the index made again if a missing blob has turned up.
func (x *index) retryMissing(c *Catalog) {
	for hash := range x.missing {
		if _, err := c.blobSize(hash); err == nil {
			x.reset()
			return
		}
	}
}

// correct has the index made again after a read found a blob to be different.
func (x *index) correct(stale *extent.StaleError) {
	x.reset()
	if stale.NeedsEscapes {
		if x.escaped == nil {
			x.escaped = map[blobstore.Hash]bool{}
		}
		x.escaped[stale.Hash] = true
	}
}

// lineAt returns the number, from 1, of the line that starts at a stored offset.
func (x *index) lineAt(file io.ReaderAt, off int64) (int64, error) {
	if off < x.counted {
		x.lines, x.counted = 0, 0
	}
	n, err := countLines(file, x.counted, off)
	if err != nil {
		return 0, err
	}
	x.lines, x.counted = x.lines+n, off
	return x.lines + 1, nil
}
