package trash

import (
	"bytes"
	"errors"
	"io"
	"slices"
	"sync/atomic"

	"agentfs/core/store"
)

// maxVersions is how many old versions of one path the trash holds.
const maxVersions = 10

// Guard keeps the old version of a file unless the file only grew. Replace or Copy
// puts that version into the trash before the change, so that no crash loses it, and
// Settle takes it out again if the new content starts with it.
//
// The zero value is ready for use, also by several goroutines.
type Guard struct {
	// Lossless makes a full disk an error. Without it the change goes ahead.
	Lossless bool
	pending  atomic.Pointer[version]
}

type version struct {
	store *store.Store
	batch batchID
	path  string
}

// Replace runs rename, which gives the name at l to another file.
func (g *Guard) Replace(st *store.Store, it Item, l *store.Location, rename func() error) error {
	if !it.wants(l) {
		return rename()
	}
	v, err := g.keep(st, it, linkOrCopy(l))
	if err == nil {
		err = rename()
	}
	if err != nil {
		v.drop()
		return err
	}
	g.hold(v)
	return nil
}

// Copy comes before a change in place.
func (g *Guard) Copy(st *store.Store, it Item, file *store.File) error {
	v, err := g.keep(st, it, func(to *store.Location) error {
		temp, err := st.State().CopyToTemp(".", file)
		if err != nil {
			return err
		}
		defer temp.Discard()
		return st.State().At(temp.Name(), func(from *store.Location) error { return from.Rename(to, store.Replace) })
	})
	g.hold(v)
	return err
}

// keep returns nil if it has kept nothing.
func (g *Guard) keep(st *store.Store, it Item, place func(to *store.Location) error) (*version, error) {
	b, err := put(st, it, func(st *store.Store, name string) (batchID, error) {
		b, err := newBatch(st, name)
		if err != nil {
			return b, err
		}
		return b, b.markAsVersion(st)
	}, place)
	if err == nil {
		return &version{st, b, it.Path}, nil
	} else if g.Lossless {
		return nil, err
	}
	return nil, ignoreFull(st, it, err)
}

// hold makes v the pending version. An earlier one stays for good.
func (g *Guard) hold(v *version) {
	if v != nil {
		g.pending.Swap(v).commit()
	}
}

// Pending reports whether there is a version to settle.
func (g *Guard) Pending() bool { return g.pending.Load() != nil }

// Settle drops the pending version, and returns true, if onlyGrew says that the file
// starts with it. onlyGrew gets the version's name in the state directory. Otherwise
// the version stays pending while the file may still grow, and with final for good.
func (g *Guard) Settle(final bool, onlyGrew func(old string) bool) (dropped bool) {
	v := g.pending.Load()
	if v == nil {
		return false
	}
	grew := onlyGrew(v.batch.source(v.path))
	if grew && g.pending.CompareAndSwap(v, nil) {
		v.drop()
	} else if final && g.pending.CompareAndSwap(v, nil) {
		v.commit()
	}
	return grew
}

// Commit keeps the pending version for good.
func (g *Guard) Commit() { g.pending.Swap(nil).commit() }

// drop leaves a batch that is no longer marked as a version, as one is while undelete reads it.
func (v *version) drop() {
	if v != nil && v.batch.isVersion(v.store) {
		_ = v.store.State().RemoveAll(v.batch.dir()) // or gc does
	}
}

// commit drops the versions of the same path that are beyond maxVersions.
func (v *version) commit() {
	if v == nil {
		return
	}
	batches, _ := listBatches(v.store)
	batches = slices.DeleteFunc(batches, func(b batchID) bool {
		stamp, err := v.store.State().Stamp(b.source(v.path))
		return err != nil || !stamp.Regular() || !b.isVersion(v.store)
	})
	for _, b := range batches[:max(0, len(batches)-maxVersions)] {
		(&version{v.store, b, v.path}).drop()
	}
}

// StartsWith reports whether content starts with all of old. After an error it does not.
func StartsWith(content, old io.ReaderAt) bool {
	const step = 128 << 10
	buf := make([]byte, 2*step)
	for off := int64(0); ; off += step {
		n, err := old.ReadAt(buf[:step], off)
		m, _ := content.ReadAt(buf[step:step+n], off)
		if !bytes.Equal(buf[:n], buf[step:step+m]) {
			return false
		}
		if err != nil {
			return errors.Is(err, io.EOF)
		}
	}
}

// StartsWithStored is StartsWith for the stored bytes of a name in the state directory.
func StartsWithStored(content io.ReaderAt, st *store.Store, old string) bool {
	file, err := st.State().Open(old)
	if err != nil {
		return false
	}
	defer file.Close()
	return StartsWith(content, file)
}

// Overwrites decides which changes through one open file need a version. Each
// truncation does. A write does only if it reaches bytes that the open file has
// neither written itself nor kept before, so many small ones cost one copy.
type Overwrites struct {
	own int64 // the bytes before it are the open file's to change
}

// Before calls keep if a change to a file of the given size needs a version. The
// change is a write from at to end or, with an end of 0, a truncation to at.
func (o *Overwrites) Before(size, at, end int64, keep func() error) error {
	truncates := end == 0
	if at >= size || !truncates && min(end, size) <= o.own {
		if o.own >= size {
			o.own = max(size, end)
		}
		return nil
	}
	if err := keep(); err != nil {
		return err
	}
	o.own = max(size, end)
	if truncates {
		o.own = at
	}
	return nil
}
