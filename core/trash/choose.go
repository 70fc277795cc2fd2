package trash

import (
	"path"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"time"

	"agentfs/core/store"
	"agentfs/core/timestamp"
)

// ParseTime reads a batch's name, or what timestamp.ParseWhen does. It returns the
// last moment that the text stands for.
func ParseTime(text string) (time.Time, error) {
	if t, ok := timeOf(path.Base(strings.TrimSpace(text))); ok {
		return t, nil
	}
	period, err := timestamp.ParseWhen(text, time.Now())
	return period.Last, err
}

// Target is what a user asks to have back: a path, as it was at a time unless that is zero.
type Target struct {
	Path string
	At   time.Time
}

// Resolve returns what a path that a user has typed may stand for, the likeliest
// first. roots has the path in a mount, or ".", for each directory that shows one.
// The path need not exist.
func Resolve(typed string, roots map[string]string) (targets []Target) {
	add := func(name string) {
		target := Target{Path: name}
		if rest, ok := strings.CutPrefix(name, ".trash/"); ok {
			batch, below, _ := strings.Cut(rest, "/")
			target.Path = path.Clean(below)
			target.At, _ = timeOf(batch)
		}
		known := slices.Contains([]string{".", "sessions", "files", "agent", "archive"}, prefix(target.Path, 1))
		if known && !slices.Contains(targets, target) {
			targets = append(targets, target)
		}
	}
	if abs, err := filepath.Abs(typed); err == nil {
		for _, name := range []string{abs, store.RealPath(abs)} {
			for dir, inMount := range roots {
				if rel, err := filepath.Rel(dir, name); err == nil && filepath.IsLocal(rel) {
					add(path.Join(inMount, rel))
				}
			}
		}
	}
	if cleaned := path.Clean(typed); cleaned != "." {
		add(cleaned)
	}
	return targets
}

// canonical gives a file of a session one path: its artifacts/ and agent/ are one directory.
func canonical(name string) string {
	if matches, _ := path.Match("sessions/*/agent/*", name); matches {
		return path.Join(prefix(name, 2), "artifacts", path.Base(name))
	}
	return name
}

// below returns the batch with only the files at or below a path.
func (b Batch) below(name string) Batch {
	b.Files = slices.DeleteFunc(slices.Clone(b.Files), func(f File) bool {
		return !store.Within(f.Path, name) && canonical(f.Path) != canonical(name)
	})
	return b
}

// StillRemoved counts the files at or below a path that the trash has from removals.
func (t *Trash) StillRemoved(name string) (count int) {
	batches, _ := t.List() // those that it could read
	for _, b := range batches {
		if !b.Replaced {
			count += len(b.below(name).Files)
		}
	}
	return count
}

// Choose returns the files that bring a target back.
func (t *Trash) Choose(target Target) (Batch, error) {
	batches, err := t.List()
	if err != nil {
		return Batch{}, err
	}
	b := newest(batches, target)
	if InFiles(target.Path) && target.At.IsZero() {
		b, err = t.withKept(b, target.Path)
	}
	switch {
	case len(b.Files) > 0 || err != nil:
		return b, err
	case target.At.IsZero():
		return b, store.Errorf(syscall.ENOENT, "the trash has nothing of %s", target.Path)
	}
	return b, store.Errorf(syscall.ENOENT, "the trash has nothing of %s from %s or before", target.Path, target.At.Local().Format(time.DateTime))
}

// newest returns the newest version of a target. For a directory it prefers a removal
// to an old version of one of its files, unless the target has that version's time.
func newest(batches []Batch, target Target) (fallback Batch) {
	for _, b := range slices.Backward(batches) {
		b = b.below(target.Path)
		if len(b.Files) == 0 || !target.At.IsZero() && b.Time.After(target.At) {
			continue
		}
		isFile := canonical(b.Files[0].Path) == canonical(target.Path)
		isRemoval := !b.Replaced && slices.ContainsFunc(b.Files, func(f File) bool { return !f.isSessionBackup() })
		if isFile || isRemoval || b.Time.Equal(target.At) {
			return b
		}
		if fallback.Files == nil {
			fallback = b
		}
	}
	return fallback
}
