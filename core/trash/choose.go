package trash

import (
	"path"
	"slices"
	"strings"
	"syscall"
	"time"

	"agentfs/core/internal/discard"
	"agentfs/core/sessions"
	"agentfs/core/store"
	"agentfs/core/timestamp"
)

// ParseTime reads a batch's name, or what timestamp.ParseWhen does.
// It returns the last moment that the text stands for.
func ParseTime(text string) (time.Time, error) {
	text = strings.TrimSpace(text)
	if b, ok := discard.ParseBatch(path.Base(text)); ok {
		return b.Time, nil
	}
	period, err := timestamp.ParseWhen(text, time.Now())
	return period.Last, err
}

// spellings returns the paths that stand for one file. A session's artifacts/ and
// agent/ are one directory.
func spellings(shown string) []string {
	parts := strings.Split(shown, "/")
	if len(parts) != 4 || parts[0] != "sessions" || parts[2] != "agent" && parts[2] != "artifacts" {
		return []string{shown}
	}
	return []string{path.Join(parts[0], parts[1], "agent", parts[3]), path.Join(parts[0], parts[1], "artifacts", parts[3])}
}

// Below returns the batch with only the files at or below a path.
func (b Batch) Below(shown string) Batch {
	b.Files = slices.DeleteFunc(slices.Clone(b.Files), func(f File) bool {
		return !slices.ContainsFunc(spellings(shown), func(dir string) bool { return within(f.Path, dir) })
	})
	return b
}

// StillRemoved counts the files at or below a path that the trash has from removals.
func (t *Trash) StillRemoved(shown string) (count int) {
	batches, _ := t.List() // those that it could read
	for _, b := range batches {
		if !b.Replaced {
			count += len(b.Below(shown).Files)
		}
	}
	return count
}

// Choose returns the newest version of a path that is not later than at, unless
// that is zero. For a directory it prefers a removal to an old version of one of
// its files, unless at is that version's own time.
func (t *Trash) Choose(shown string, at time.Time) (Batch, error) {
	batches, err := t.List()
	if err != nil {
		return Batch{}, err
	}
	var fallback []Batch
	for _, b := range slices.Backward(batches) {
		if b = b.Below(shown); len(b.Files) == 0 || !at.IsZero() && b.Time.After(at) {
			continue
		}
		onlyBackups := !slices.ContainsFunc(b.Files, func(f File) bool { return !IsSessions(f.Path) || !sessions.IsBackup(f.Path) })
		if slices.Contains(spellings(shown), b.Files[0].Path) || b.Time.Equal(at) || !b.Replaced && !onlyBackups {
			return b, nil
		}
		fallback = append(fallback, b)
	}
	if len(fallback) > 0 {
		return fallback[0], nil
	} else if at.IsZero() {
		return Batch{}, store.Errorf(syscall.ENOENT, "the trash has nothing of %s", shown)
	}
	return Batch{}, store.Errorf(syscall.ENOENT, "the trash has nothing of %s from %s or before", shown, at.Local().Format(time.DateTime))
}
