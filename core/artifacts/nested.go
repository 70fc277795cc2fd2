package artifacts

import (
	"io/fs"
	"path"
	"slices"
	"strings"

	"agentfs/core/sessions"
	"agentfs/core/store"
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
	return strings.HasSuffix(name, outputSuffix) || strings.HasSuffix(name, twinSuffix) || isTranscriptName(name)
}

// outputCandidates returns the names of the files that may be outputs, at any depth, in order.
// It also returns the stamps of the directories that it has listed.
func (f Folder) outputCandidates() (names []string, dirs map[string]store.Stamp, err error) {
	err = f.at(".", func(top string) error {
		stamp, err := f.dir.Stamp(top)
		if err != nil {
			return err
		}
		names, dirs = nil, map[string]store.Stamp{top: stamp.IfSettled()}
		return f.dir.Walk(top, func(stored string, kind fs.FileMode, err error) error {
			if stored == top {
				return err
			}
			base, stem := path.Base(stored), stored[len(top)+1:]
			if !kind.IsDir() {
				stem = strings.TrimSuffix(stem, path.Ext(stem))
			}
			switch {
			case err != nil || isHidden(base) || !sessions.IsOutputPath(stem) || kind.IsDir() && !f.isArtifactDir():
				return fs.SkipDir
			case kind.IsDir():
				stamp, _ := f.dir.Stamp(stored)
				dirs[stored] = stamp.IfSettled()
			case kind.IsRegular():
				names = append(names, base)
			}
			return nil
		})
	})
	slices.Sort(names)
	return slices.Compact(names), dirs, err
}
