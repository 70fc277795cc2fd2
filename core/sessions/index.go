package sessions

import (
	"errors"
	"io"
	"io/fs"
	"log/slog"
	"math/rand/v2"

	"agentfs/core/blobstore"
	"agentfs/core/internal/extent"
	"agentfs/core/internal/persist"
	"agentfs/core/store"
	"agentfs/core/transcript"
)

// index is a transcript's extent index, with what is needed to keep it true. It
// is always made from the stored bytes, whoever wrote them.
type index struct {
	extent.Index
	checksums
	stamp store.Stamp // of the file that it describes
	// unsettled says that the file may have changed again and kept that stamp.
	unsettled bool
	// grown is the file's stamp after this process's own appends to it.
	grown store.Stamp
	// generation is random, and stays for as long as the file only grows.
	generation uint64
	repairs    uint64
	// synced is the offset before which the blobs are known to be on the disk.
	synced int64
	// lines counts the LFs before counted, so that each cut string does not count them again.
	lines, counted int64

	missing map[blobstore.Hash]bool
	escaped map[blobstore.Hash]bool // survives reset
}

func (x *index) reset() { *x = index{escaped: x.escaped} }

func (x *index) describes(stamp store.Stamp, c *Catalog) bool {
	return x.stamp == stamp && x.repairs == c.blobs.Repairs() && (!x.unsettled || !stamp.Settled())
}

func (x *index) version() transcript.Version {
	return x.checksums.version(x.Size(x.stamp.Size), x.generation)
}

// noteAppend spares the next update from checking the lines that it knows. The
// locked file had the stamp before, and has been written from the offset at on.
func (t *Transcript) noteAppend(before store.Stamp, at int64) {
	if x := &t.index; (before == x.stamp || before == x.grown) && at >= x.whole {
		x.grown, _ = t.file.Stamp()
	}
}

// updateIndex brings the index to the state stamp of the locked file.
func (t *Transcript) updateIndex(stamp store.Stamp) (err error) {
	x, c := &t.index, t.catalog
	if x.describes(stamp, c) {
		return nil
	}
	repairs, grew := c.blobs.Repairs(), stamp == x.grown
	unsettled := !grew && !stamp.Settled()
	if !grew {
		grew, _ = startsWith(t.file, stamp.Size, x.whole, x.wholeSum) // the pass below meets the same error
	}
	if !grew || repairs != x.repairs || x.generation == 0 {
		x.reset()
		x.generation = rand.Uint64() | 1
	}
	x.Cut(x.whole)
	x.size, x.sum = x.whole, x.wholeSum
	verbatim := t.name.Load().verbatim()
	start := x.whole
	added := io.TeeReader(io.NewSectionReader(t.file, start, stamp.Size-start), &x.checksums)
	err = findRefs(added, func(line int64, ref persist.Ref) error {
		if verbatim {
			return nil
		}
		return x.add(start+line, ref, c)
	})
	if err != nil {
		x.reset()
		return err
	}
	x.stamp, x.unsettled, x.grown, x.repairs = stamp, unsettled, store.Stamp{}, repairs
	return nil
}

func (x *index) add(line int64, found persist.Ref, c *Catalog) error {
	hash, ok := blobstore.ParseHash(found.Name)
	if !ok {
		name := string(found.Name[:min(len(found.Name), 80)])
		c.warned.warn(c.store.Log(), name, "a reference has no valid hash, and reads as it is", slog.String("reference", blobstore.RefPrefix+name))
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
	if c.blobs.KnownDamaged(hash) {
		return 0, blobstore.ErrDamaged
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
