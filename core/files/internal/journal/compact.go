package journal

import (
	"cmp"
	"context"
	"errors"
	"io"
	"math/rand/v2"
	"slices"
	"syscall"
	"time"

	"agentfs/core/blobstore"
	"agentfs/core/store"
)

// minWaste is the least amount of hidden bytes that is worth a compaction.
const minWaste = 64 << 10

// reclaim gives back the disk that the file no longer needs. In the middle of a
// string it holds back: the next write reuses the pages beyond the end, which is
// faster than new ones, and a compaction could part the string.
func (j *Journal) reclaim(f *store.File, dedup *Deduplicator, midString bool) {
	// A compaction copies what is live. It waits until more than that is dead,
	// so that its cost is a constant for each byte written.
	limit := max(j.last.textEnd()-j.dead, 0)*5/4 + minWaste
	if midString {
		limit *= 4
	}
	if j.dead > limit && j.damage == nil {
		if err := j.Rewrite(f, dedup.store, nil, nil, time.Time{}); err != nil {
			j.dead /= 2 // try again later, not at every write
			if !errors.Is(err, syscall.ENOSPC) {
				dedup.store.Log().Warn("could not compact a transcript", "file", f.Name(), "error", err)
			}
			midString = false
		}
	}
	if !midString && j.last.at != 0 {
		j.trim(f)
	}
}

// Hides reports whether the stored file may have text that it no longer shows.
func (j *Journal) Hides() bool {
	return j.last.Flags&flagPatched != 0 || j.start() > firstRecord || j.stored > j.last.textEnd()
}

// Edit replaces bytes with as many others.
type Edit struct {
	Off      int64
	Old, New []byte
}

// ApplyEdits changes p, which holds a file's bytes from the offset off on.
func ApplyEdits(p []byte, off int64, edits []Edit) {
	for _, e := range edits {
		if from := max(off, e.Off); from < min(off+int64(len(p)), e.Off+int64(len(e.New))) {
			copy(p[from-off:], e.New[from-e.Off:])
		}
	}
}

// Rewrite applies edits, replaces the blobs that are keys of blobs with others of the same
// size, and drops the hidden bytes. A compressed file stays so, if that takes fewer blocks.
// If it is interrupted, the old bytes may be left hidden.
// If the header holds the mtime, it gets newMtime unless that is zero.
func (j *Journal) Rewrite(f *store.File, st *store.Store, edits []Edit, blobs map[blobstore.Hash]blobstore.Hash, newMtime time.Time) error {
	var mtime int64
	if j.head.Flags&headKeepsTime != 0 {
		mtime = cmp.Or(newMtime, j.Summary().Mtime).UnixNano()
	}
	if len(edits) > 0 {
		d, err := j.draft(f)
		if err != nil {
			return err
		}
		for _, e := range edits {
			d.text(e.New, e.Off)
		}
		if err := j.commit(d); err != nil {
			return err
		}
	}
	// The text has moved by the second time that it is laid out.
	plain := func(to *store.File, at int64) (header, int64, error) {
		return j.list(f).withBlobs(blobs).layOut(to, at)
	}
	if j.pack == nil {
		return j.install(f, plain, mtime, f.Sync)
	}
	scratch, err := st.Scratch()
	if err != nil {
		return err
	}
	defer scratch.Close()
	c := j.BeginCompression(f)
	c.content = c.withBlobs(blobs)
	if err := errors.Join(st.RaiseFormat(), c.Encode(context.Background(), scratch, false)); err != nil {
		return err
	}
	_, plainSize, _ := plain(nil, firstRecord)
	if _, size, _ := c.layOut(nil, firstRecord); OnDisk(plainSize) < OnDisk(size) {
		return j.install(f, plain, mtime, f.Sync)
	}
	return j.install(f, c.layOut, mtime, f.Sync)
}

// chain writes a whole chain from a stored offset on, and returns the header
// fields that describe it and its end. Without a file it writes nothing.
type chain func(f *store.File, at int64) (h header, end int64, err error)

// install replaces the chain in place, since hard links and open files hold the
// inode. It writes the new chain after the old one and switches to it, then does
// the same into the room that has come free before it. Unless it is 0, mtime is
// kept in the header.
func (j *Journal) install(f *store.File, write chain, mtime int64, sync func() error) error {
	_, size, err := write(nil, firstRecord)
	if err != nil {
		return err
	}
	if j.torn && !j.saltLost { // shorten the record first, or it would present the new chain as its missing text
		if err := j.rewrite(f, j.last); err != nil {
			return err
		}
	}
	end := j.last.textEnd()
	if j.damage != nil {
		end = j.stored
	}
	if err := j.switchTo(f, write, slotFrom(max(end, size+sector)), mtime, sync); err != nil {
		return err
	}
	if _, size, err = write(nil, firstRecord); err == nil && size <= j.start() {
		_ = j.switchTo(f, write, firstRecord, mtime, sync) // it only gives disk back
	}
	if j.last.at != 0 {
		j.trim(f)
	}
	return nil
}

// start returns the stored offset at which the chain and its frames begin.
func (j *Journal) start() int64 {
	if j.pack != nil {
		return j.pack.frames[0].at
	}
	return j.head.First
}

// switchTo writes a chain at the stored offset at, and makes that the file's.
func (j *Journal) switchTo(f *store.File, write chain, at, mtime int64, sync func() error) error {
	head, end, err := write(f, at)
	if err == nil {
		err = sync()
	}
	if err != nil {
		if j.damage == nil {
			j.stored = max(j.stored, end)
			j.trim(f)
		} else {
			_ = f.Truncate(j.stored)
		}
		return err
	}
	head.Flags, head.Mode = head.Flags|j.head.Flags&headVerbatim, j.head.Mode
	if mtime != 0 {
		head.Flags, head.Hint = head.Flags|headKeepsTime, mtime
	}
	if err := f.WriteAllAt(head.encode(), 0); err != nil {
		return err
	}
	// Until this is on the disk, the old chain must stay whole.
	*j = Journal{}
	if err := sync(); err != nil {
		return err
	}
	return j.Refresh(f, nil)
}

// content is what a journal showed at one moment. Its text can be read for as
// long as the stored file does not change.
type content struct {
	pieces []piece
	size   int64
	text   io.ReaderAt
}

func (j *Journal) list(f *store.File) content {
	return content{slices.Collect(j.pieces), j.last.Size, textSource{f, j.pack}}
}

func (c content) withBlobs(replacements map[blobstore.Hash]blobstore.Hash) content {
	for _, p := range c.pieces {
		if p.blob != nil {
			p.blob.Hash = cmp.Or(replacements[p.blob.Hash], p.blob.Hash)
		}
	}
	return c
}

// layOut is a chain without compression.
func (c content) layOut(f *store.File, at int64) (header, int64, error) {
	d := &draft{f: f, salt: rand.Uint64(), records: []storedRecord{{at: at}}}
	buf := make([]byte, decodeStep)
	for _, p := range c.pieces {
		if p.blob != nil {
			d.blob(p.blob.Hash, p.blob.Size, p.from, p.length, p.off)
			continue
		}
		for done := int64(0); done < p.length && d.err == nil; done += decodeStep {
			text := buf[:min(p.length-done, decodeStep)]
			if f != nil {
				_, d.err = c.text.ReadAt(text, p.from+done)
			}
			d.text(text, p.off+done)
		}
	}
	return d.seal(c.size)
}

// seal ends a draft that is a whole chain.
func (d *draft) seal(size int64) (header, int64, error) {
	d.resize(size)
	d.last().Flags |= flagSynced
	d.write(d.records[0].encode(nil, d.salt), d.records[0].at)
	return header{Salt: d.salt, First: d.records[0].at, Hint: d.last().at}, d.last().textEnd(), d.finish()
}
