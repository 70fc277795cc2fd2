package sessions

import (
	"bytes"
	"encoding/binary"
	"errors"
	"hash/crc32"
	"os"
	"slices"

	"agentfs/core/store"
)

// undoRecord holds a transcript's unfinished lines while they are being rewritten:
// because another writer's line goes before them, or because a line is now whole
// and is stored shorter. That takes a truncation and a write, and a kill in between
// must not lose them. The record lies beside the transcript's tailOwners, and is
// written and removed under the transcript's exclusive lock.
//
// This is its header, and the old text follows.
type undoRecord struct {
	Inode uint64
	Start int64 // where the old text starts; it ended the file
	// NewSize and NewSum describe the text that takes its place.
	NewSize        int64
	NewSum, OldSum uint32
}

func (t *Transcript) undoName() string { return t.ownersName() + ".undo" }

// withUndo runs rewrite, which puts text in place of the locked file's end.
func (t *Transcript) withUndo(end fileEnd, text []byte, rewrite func() error) error {
	state := t.catalog.store.State()
	if err := state.MkdirAll(ownersDir); err != nil {
		return err
	}
	f, err := state.OpenFile(t.undoName(), os.O_WRONLY|os.O_CREATE|os.O_TRUNC)
	if err != nil {
		return err
	}
	defer f.Discard()
	undo := undoRecord{t.inode.Load(), end.start, int64(len(text)), crc32.ChecksumIEEE(text), crc32.ChecksumIEEE(end.text)}
	if err := binary.Write(f, binary.LittleEndian, undo); err != nil {
		return err
	}
	_, err = f.Write(end.text)
	// What fsync has acknowledged must also survive a power cut. Nobody knows any
	// more whether a closed handle's tail was synced.
	durable := slices.ContainsFunc(end.tails, func(tl tail) bool { return tl.synced || tl.owner == "" })
	if err == nil && durable {
		err = state.SyncUp(f.Name())
	}
	if err == nil {
		err = rewrite()
	}
	if err == nil && durable {
		// The line is in the file, so an error now would have it written twice.
		if err := t.syncTemp(t.file, end.start); err != nil {
			t.catalog.store.Log().Warn("cannot sync a transcript", "session", t.session().id, "error", err)
		}
	}
	return err
}

// recoverTails puts back the unfinished lines that a killed process was rewriting
// in the file with this name. It only appends, since other lines may have come since.
func (t *Transcript) recoverTails(name string) error {
	state := t.catalog.store.State()
	if _, err := state.Stamp(t.undoName()); err != nil || t.catalog.store.ReadOnly() {
		return nil
	}
	file, err := t.catalog.dir.OpenFile(name, os.O_RDWR|os.O_APPEND)
	if err != nil {
		return err
	}
	defer file.Close()
	if locked, err := file.TryLock(store.Exclusive); !locked { // its writer may be alive; the next open tries again
		return err
	}
	defer file.Unlock()
	data, err := state.ReadFile(t.undoName())
	if err != nil {
		return ignoreMissing(err)
	}
	var undo undoRecord
	n, err := binary.Decode(data, binary.LittleEndian, &undo)
	if err == nil && crc32.ChecksumIEEE(data[n:]) == undo.OldSum { // if it is cut short, the rewrite had not begun
		if err := undo.apply(file, data[n:]); err != nil {
			return err
		}
	}
	return state.Remove(t.undoName())
}

func (u undoRecord) apply(file *store.File, old []byte) error {
	stamp, err := file.Stamp()
	if err != nil || stamp.Inode != u.Inode || stamp.Size < u.Start {
		return err
	}
	now, err := readChunk(file, make([]byte, max(int64(len(old)), u.NewSize)), u.Start, stamp.Size)
	finished := int64(len(now)) >= u.NewSize && crc32.ChecksumIEEE(now[:u.NewSize]) == u.NewSum
	if err != nil || finished {
		return err
	}
	if bytes.HasPrefix(now, old) { // the rewrite had not begun
		return nil
	}
	missing, onlyTruncated := bytes.CutPrefix(old, now)
	if start, err := fragmentStart(file, stamp.Size); err != nil {
		return err
	} else if !onlyTruncated && start < stamp.Size {
		missing = slices.Concat([]byte("\n"), old)
	}
	if _, err := file.Write(missing); err != nil {
		return errors.Join(err, file.Truncate(stamp.Size))
	}
	return file.Sync()
}
