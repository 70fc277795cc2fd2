package files

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"path"
	"strings"
	"time"

	"golang.org/x/sys/unix"

	"agentfs/core/agents"
	"agentfs/core/store"
	"agentfs/core/trash"
)

// Some agents delete conversations that have been idle for weeks. So an old file that is
// removed from such an agent's adopted directory is renamed to the same path below
// files/<name>.kept/, whoever removes it.

// keepAfter is how long a file must have been unchanged. An agent's temporary files are younger.
const keepAfter = 24 * time.Hour

// mustKeep reports whether the file at l, with the path name, goes to a kept directory.
func (t *Tree) mustKeep(l *store.Location, name string) bool {
	stamp, err := l.Stamp()
	if err != nil || topOf(name) == "" || trash.Worthless(name, stamp.Size) || time.Since(time.Unix(0, stamp.Modified)) <= keepAfter {
		return false
	}
	top := agents.TopOf(t.store.Path(), topOf(name))
	return stamp.Mode&unix.S_IFMT != unix.S_IFDIR && top.Adopted && !top.Kept && top.Agent != nil && top.Agent.HasCleanup
}

// keep moves a file to its kept directory. It returns the file's Node and, if another had
// its name there, that one's new name. The caller holds the locks of changeName.
func (t *Tree) keep(l *store.Location, name string) (kept *Node, displaced string, err error) {
	target := trash.KeptPath(name)
	// A file may have the name of one of the directories that this one needs.
	for dir := path.Dir(target); dir != treeDir; dir = path.Dir(dir) {
		if stamp, err := t.dir.Stamp(dir); err == nil && stamp.Mode&unix.S_IFMT != unix.S_IFDIR {
			if _, err := t.moveAside(dir); err != nil {
				return nil, "", err
			}
		}
	}
	if err := trash.MkdirLike(t.store, path.Dir(target), path.Dir(name)); err != nil {
		return nil, "", err
	}
	if _, err := t.dir.Stamp(target); err == nil {
		if displaced, err = t.moveAside(target); err != nil {
			return nil, "", err
		}
	}
	err = t.dir.At(target, func(to *store.Location) error {
		if err := l.Rename(to, store.NoReplace); err != nil {
			return err
		}
		kept, _, _ = t.identify(to, position{t.root, strings.TrimPrefix(target, treeDir+"/")})
		return nil
	})
	return kept, displaced, err
}

// moveAside renames a.jsonl to the first free one of a~1.jsonl, a~2.jsonl and so on.
func (t *Tree) moveAside(name string) (string, error) {
	dir, base := path.Split(name)
	stem, _, _ := strings.Cut(base[1:], ".")
	cut := 1 + len(stem)
	for n := 1; ; n++ {
		aside := fmt.Sprintf("%s%s~%d%s", dir, base[:cut], n, base[cut:])
		if err := t.dir.RenameNew(name, aside); !errors.Is(err, fs.ErrExist) {
			return aside, err
		}
	}
}

// Unlink removes a name: to a kept directory or to the trash, if one of those takes the
// file. Open files keep their content, blobs included.
func (n *Node) Unlink(ctx context.Context, name string, removal *trash.Removal) error {
	t := n.tree
	var kept *Node
	var displaced string
	err := n.changeName(ctx, name, func(l *store.Location) (err error) {
		full := path.Join(n.Path(), name)
		if t.mustKeep(l, full) {
			if kept, displaced, err = t.keep(l, full); err == nil {
				return nil
			}
			t.store.Log().Warn("cannot keep a removed file, so it goes to the trash", "path", full, "error", err)
		}
		return t.discard(l, full, removal, false)
	})
	// A conversation that was resumed and is removed again needs only its longer copy.
	if displaced != "" && kept.startsWith(displaced) {
		_ = t.Discard(ctx, nil, displaced) // or both stay
	}
	return err
}
