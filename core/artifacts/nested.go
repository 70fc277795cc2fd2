package artifacts

import (
	"io/fs"
	"path"
	"slices"
	"strings"

	"agentfs/core/sessions"
)

// oh-my-pi keeps the files of a subagent's own subagent one directory deeper: see
// sessions.IsOutputPath. Their names start with the parent's id, so they are unique
// in the session, and are found by name alone.

// OutputPath returns the path in the folder of the output with this file name:
// Plan/Plan.Scout.md for Plan.Scout.md if it lies there, and else the name itself.
func (f Folder) OutputPath(name string) string {
	if !f.isArtifactDir() || f.sub != nil || !isOutputName(name) {
		return name
	}
	dir, id := ".", strings.TrimSuffix(name, path.Ext(name))
	if !strings.Contains(id, ".") {
		return name
	}
	for i, c := range name {
		if c != '.' || i == 0 {
			continue
		}
		if info, err := f.Stat(path.Join(dir, name)); err == nil && !info.IsDir() {
			return path.Join(dir, name)
		}
		if info, err := f.Stat(path.Join(dir, name[:i])); err == nil && info.IsDir() {
			dir = path.Join(dir, name[:i])
		}
	}
	return name
}

func isOutputName(name string) bool {
	return strings.HasSuffix(name, outputSuffix) || strings.HasSuffix(name, twinSuffix) || strings.HasSuffix(name, transcriptSuffix)
}

// outputCandidates returns the names of the files that may be outputs, at any depth, in order.
func (f Folder) outputCandidates() (names []string, err error) {
	err = f.at(".", func(top string) error {
		if _, err := f.dir.Stamp(top); err != nil {
			return err
		}
		return f.dir.Walk(top, func(stored string, kind fs.FileMode, err error) error {
			if stored == top {
				return err
			}
			base, stem := path.Base(stored), stored[len(top)+1:]
			if !kind.IsDir() {
				stem = strings.TrimSuffix(stem, path.Ext(stem))
			}
			if err != nil || isHidden(base) || !sessions.IsOutputPath(stem) || kind.IsDir() && !f.isArtifactDir() {
				return fs.SkipDir
			}
			if kind.IsRegular() {
				names = append(names, base)
			}
			return nil
		})
	})
	slices.Sort(names)
	return slices.Compact(names), err
}
