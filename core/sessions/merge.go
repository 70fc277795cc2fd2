package sessions

import (
	"errors"
	"fmt"
	"io/fs"
	"path"
	"strings"
)

// mergeArtifacts moves what is in the artifact directory from into the one at to,
// and removes from. Nothing is overwritten, and no number is given twice.
func (c *Catalog) mergeArtifacts(from, to string) error {
	own, err := c.dir.ReadDir(to)
	if errors.Is(err, fs.ErrNotExist) {
		return c.dir.RenameNew(from, to)
	} else if err != nil {
		return err
	}
	numbers := map[string]bool{}
	for _, e := range own {
		if start, _, _ := strings.Cut(e.Name, "."); start != "" && strings.Trim(start, "0123456789") == "" {
			numbers[start] = true
		}
	}
	return c.mergeDir(from, to, numbers)
}

func (c *Catalog) mergeDir(from, to string, numbers map[string]bool) error {
	entries, err := c.dir.ReadDir(from)
	if err != nil {
		return err
	}
	for _, e := range entries {
		src, dst := path.Join(from, e.Name), path.Join(to, e.Name)
		start, _, _ := strings.Cut(e.Name, ".")
		switch there, statErr := c.dir.Lstat(dst); {
		case statErr == nil && there.IsDir() && e.Type.IsDir():
			err = c.mergeDir(src, dst, nil)
		case statErr == nil || numbers[start]:
			err = c.renameAside(src, dst)
		default:
			err = c.dir.RenameNew(src, dst)
		}
		if err != nil {
			return err
		}
	}
	c.syncDirs(to)
	return c.dir.Remove(from)
}

// renameAside gives src a free name beside the one that is taken.
func (c *Catalog) renameAside(src, taken string) error {
	for n := 1; ; n++ {
		dst := path.Join(path.Dir(taken), fmt.Sprintf("conflict-%d-%s", n, path.Base(taken)))
		err := c.dir.RenameNew(src, dst)
		if err == nil {
			c.store.Log().Warn("a file that was left in the project has a new name, since the session uses its own", "was", path.Base(src), "now", path.Base(dst))
		}
		if !errors.Is(err, fs.ErrExist) {
			return err
		}
	}
}
