package trash

import (
	"path"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"agentfs/core/internal/discard"
)

// Target is a path of a mount, with the time of a batch if it was given below .trash/.
type Target struct {
	Path string
	At   time.Time
}

// Resolve returns what a path that a user has typed may stand for, the likeliest
// first. roots has the path in a mount, or ".", for each directory that shows one.
// The path need not exist.
func Resolve(typed string, roots map[string]string) (targets []Target) {
	add := func(shown string) {
		var at time.Time
		if rest, ok := strings.CutPrefix(shown, ".trash/"); ok {
			name, below, _ := strings.Cut(rest, "/")
			b, _ := discard.ParseBatch(name)
			shown, at = path.Clean(below), b.Time
		}
		top, _, _ := strings.Cut(shown, "/")
		if t := (Target{shown, at}); slices.Contains([]string{".", "sessions", "files", "agent", "archive"}, top) && !slices.Contains(targets, t) {
			targets = append(targets, t)
		}
	}
	if abs, err := filepath.Abs(typed); err == nil {
		for _, name := range []string{abs, withLinksResolved(abs)} {
			for dir, shown := range roots {
				if rel, err := filepath.Rel(dir, name); err == nil && filepath.IsLocal(rel) {
					add(path.Join(shown, rel))
				}
			}
		}
	}
	if cleaned := path.Clean(typed); cleaned != "." {
		add(cleaned)
	}
	return targets
}

// withLinksResolved resolves as much of an absolute path as exists.
func withLinksResolved(name string) string {
	if resolved, err := filepath.EvalSymlinks(name); err == nil || name == "/" {
		return resolved
	}
	return filepath.Join(withLinksResolved(filepath.Dir(name)), filepath.Base(name))
}
