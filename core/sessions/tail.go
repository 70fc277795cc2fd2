package sessions

import (
	"bytes"
	"context"
	"crypto/rand"
	"errors"
	"slices"
	"time"

	"agentfs/core/internal/persist"
	"agentfs/core/internal/wait"
	"agentfs/core/store"
)

// A tail is a line with no LF yet that a handle has flushed to the end of the file.
//
// FUSE sends RELEASE only after close has returned, so the owner of a new tail may
// have closed already. Other writers wait this long after its latest flush for that
// RELEASE. Text that cannot start a record waits longer, since it probably
// continues the tail.
const (
	recordWait       = 100 * time.Millisecond
	continuationWait = time.Second
)

// claim is a handle's hold on its unfinished line at the end of the file.
type claim struct {
	owner  string
	owners *store.File
	synced bool // see ownedTail.Synced
	// adopted is a fragment that an earlier writer left and that the tail stands
	// in for. Whether the line goes on from it is settled when the line is whole.
	adopted []byte
}

func (c *claim) drop() {
	if c.owners != nil {
		c.owners.Unlock()
		_ = c.owners.Close()
	}
	*c = claim{}
}

// awaitRelease gives other handles' fresh tails a moment to be released.
func (t *Transcript) awaitRelease(ctx context.Context, next []byte) error {
	limit, began := continuationWait, time.Now()
	if persist.StartsObject(next) {
		limit = recordWait
	}
	return wait.Until(ctx, func() (bool, error) {
		if _, err := t.lock(ctx, forWriting); err != nil {
			return false, err
		}
		defer t.unlock()
		l, flushed, err := t.readOwners()
		owned := slices.ContainsFunc(l.Tails, func(tl ownedTail) bool { return tl.Owner != "" })
		return !owned || time.Since(flushed) > limit || time.Since(began) > limit, err
	})
}

// writeAroundTails stores data, which is whole lines or one unfinished line, in
// a file that may end in unfinished lines. Whole lines go before the tails of
// open handles, an unfinished one becomes the claim's tail, and either replaces
// the tail that the claim had.
func (t *Transcript) writeAroundTails(c *claim, b *batch, data []byte) (res persist.Result, err error) {
	if c.owner == "" {
		if err := t.awaitRelease(b.ctx, data); err != nil {
			return res, err
		}
	}
	if err := b.lockStore(); err != nil {
		return res, err
	}
	stamp, err := t.lock(b.ctx, forWriting)
	if err != nil {
		return res, err
	}
	defer t.unlock()
	b.verbatim = t.name.Load().verbatim()
	oldOwners, _, err := t.readOwners()
	if err != nil {
		return res, err
	}
	end, err := readEnd(t.file, stamp.Size, oldOwners)
	if err != nil {
		return res, err
	}

	whole := data[len(data)-1] == '\n'
	settled, fragment, others := end.sort(c)
	first, _, _ := bytes.Cut(data, []byte("\n"))
	switch {
	case len(fragment) == 0:
	case isBlank(first) || !persist.Valid(fragment) && !persist.IsObject(first):
		data = slices.Concat(fragment, data)
	case whole || persist.Valid(fragment):
		settled, fragment = append(append(settled, fragment...), '\n'), nil
	default:
		data = slices.Concat(fragment, []byte("\n"), data)
	}
	if res, err = b.persist(data); err != nil {
		return res, err
	}
	if err := t.saveCutsAt(b.ctx, res.Cuts, stamp, end.start, bytes.Count(settled, []byte("\n"))); err != nil {
		return res, err
	}

	hadClaim, lines := c.owner != "", res.Stored
	if !whole {
		if !hadClaim {
			if c.owners, err = t.holdOwners(); err != nil {
				return res, err
			}
			c.owner = rand.Text()
		}
		others, lines = append(others, tail{c.owner, res.Stored, c.synced || len(fragment) > 0}), nil
	}
	tails, newOwners := joinTails(others)
	if !whole || !slices.Equal(oldOwners.Tails, newOwners.Tails) {
		err = t.writeOwners(newOwners)
	}
	if err == nil {
		err = t.replaceEnd(stamp, end, settled, lines, tails)
	}
	if err != nil {
		_ = t.writeOwners(oldOwners)
	}
	if err == nil && !whole {
		c.adopted = bytes.Clone(fragment)
	} else if err == nil || !hadClaim {
		c.drop()
		_, _, _ = t.readOwners() // removes it if that was the last claim
	}
	return res, err
}

// sort divides the end into what is final now, the fragment that the claim's
// next line may go on from, and the tails of other open handles.
func (end fileEnd) sort(c *claim) (settled, fragment []byte, others []tail) {
	if end.unended {
		settled = []byte("\n")
	}
	own := false
	for _, tl := range end.tails {
		switch tl.owner {
		case "":
			if len(fragment) > 0 {
				settled = append(append(settled, fragment...), '\n')
			}
			n := lastLineStart(tl.text)
			settled, fragment = append(settled, tl.text[:n]...), tl.text[n:]
		case c.owner:
			own = true
		default:
			others = append(others, tl)
		}
	}
	if own {
		if len(fragment) > 0 {
			settled = append(append(settled, fragment...), '\n')
		}
		fragment = c.adopted
	}
	return settled, fragment, others
}

// replaceEnd writes parts in place of the locked file's end, or leaves it as it
// is. Bytes that stay the same are not touched, so that followers see no
// truncation when a line just goes on.
func (t *Transcript) replaceEnd(stamp store.Stamp, end fileEnd, parts ...[]byte) error {
	text := slices.Concat(parts...)
	same := 0
	for same < len(text) && same < len(end.text) && text[same] == end.text[same] {
		same++
	}
	at, old := end.start+int64(same), end.text[same:]
	defer t.noteAppend(stamp, at)
	if len(old) == 0 {
		return t.appendAt(at, text[same:])
	}
	return t.withUndo(end, text, func() error {
		if err := t.file.Truncate(at); err != nil {
			return err
		}
		if err := t.appendAt(at, text[same:]); err != nil {
			return errors.Join(err, t.appendAt(at, old))
		}
		return nil
	})
}

// renewClaim notes a flush that had nothing new, since a release may follow it.
func (t *Transcript) renewClaim() {
	_ = t.catalog.store.State().Chtimes(t.ownersName(), time.Time{}, time.Now())
}

// markSynced tells other writers that the claim's tail is on the disk.
func (t *Transcript) markSynced(ctx context.Context, c *claim) error {
	if c.owner == "" || c.synced {
		return nil
	}
	if _, err := t.lock(ctx, forWriting); err != nil {
		return ignoreMissing(err)
	}
	defer t.unlock()
	err := t.updateOwner(c.owner, func(tl *ownedTail) { tl.Synced = true })
	c.synced = err == nil
	return err
}

// releaseClaim leaves the claim's tail in the file for the next writer.
func (t *Transcript) releaseClaim(ctx context.Context, c *claim) {
	owner := c.owner
	if owner == "" {
		return
	}
	_, err := t.lock(ctx, forWriting)
	c.drop()
	if err != nil {
		_, _, _ = t.readOwners() // removes it if that was the last claim
		return
	}
	defer t.unlock()
	// If this fails, the tail stays last until the other claims end.
	_ = t.updateOwner(owner, func(tl *ownedTail) { tl.Owner = "" })
}

// updateOwner changes one entry in the locked file's list of owners.
func (t *Transcript) updateOwner(owner string, change func(*ownedTail)) error {
	l, _, err := t.readOwners()
	i := slices.IndexFunc(l.Tails, func(tl ownedTail) bool { return tl.Owner == owner })
	if err != nil || i < 0 {
		return err
	}
	change(&l.Tails[i])
	return t.writeOwners(l)
}
