package journal

import (
	"errors"
	"math/rand/v2"
	"syscall"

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
		if err := j.compact(f); err != nil {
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

// compact drops the hidden bytes, in place, since hard links and open files
// hold the inode. It writes a new chain after the old one and switches to it,
// then does the same into the room that has come free before it.
func (j *Journal) compact(f *store.File) error {
	return j.Replace(f, j, f)
}

// Replace makes the file show what another journal does, whole or not at all.
func (j *Journal) Replace(f *store.File, source *Journal, from *store.File) error {
	if err := j.copyChain(f, slotFrom(j.last.textEnd()), source, from); err != nil {
		return err
	}
	if trial, err := j.layOut(nil, firstRecord, f); err == nil && trial.last().textEnd() <= j.head.First {
		_ = j.copyChain(f, firstRecord, j, f) // it only gives disk back
	}
	if j.last.at != 0 {
		j.trim(f)
	}
	return nil
}

// copyChain writes what the file shows as a chain at the stored offset at, and
// makes that the file's chain.
func (j *Journal) copyChain(f *store.File, at int64, source *Journal, from *store.File) error {
	d, err := source.layOut(f, at, from)
	j.stored = max(j.stored, d.end)
	if err != nil {
		return err
	}
	if err := f.Sync(); err != nil {
		return err
	}
	head := j.head
	head.Salt, head.First, head.Hint = d.salt, at, d.last().at
	if err := f.WriteAllAt(head.encode(), 0); err != nil {
		return err
	}
	// Until this is on the disk, the old chain must stay whole.
	*j = Journal{}
	if err := f.Sync(); err != nil {
		return err
	}
	return j.Refresh(f)
}

// layOut drafts a whole chain. Without a file it only works out the positions.
func (j *Journal) layOut(f *store.File, at int64, from *store.File) (*draft, error) {
	d := &draft{f: f, salt: rand.Uint64(), records: []storedRecord{{at: at}}}
	buf := make([]byte, decodeStep)
	for p := range j.pieces {
		if p.blob != nil {
			d.blob(p.blob.Hash, p.blob.Size, p.from, p.length, p.off)
			continue
		}
		for done := int64(0); done < p.length && d.err == nil; done += decodeStep {
			text := buf[:min(p.length-done, decodeStep)]
			if f != nil {
				_, d.err = from.ReadAt(text, p.from+done)
			}
			d.text(text, p.off+done)
		}
	}
	d.resize(j.last.Size)
	d.last().Flags |= flagSynced
	d.write(d.records[0].encode(nil, d.salt), at)
	return d, d.finish()
}
