package artifacts

import (
	"context"
	"errors"
	"io/fs"
	"os"
	"strings"
	"syscall"

	"agentfs/core/store"
)

// Part is one way to show a folder. A session's artifacts/ and agent/ are one
// stored directory. Each lists its part and opens nearly all of it, so that a file
// can be read back by the name that it was written under.
type Part int

// The parts.
const (
	// Whole is a subdirectory, or the temporary files: no name has a meaning.
	Whole Part = iota
	ArtifactsPart
	OutputsPart
)

// Names lists a part of the folder, in order. A folder that does not exist yet is empty.
func (f Folder) Names(p Part) (names []string, _ error) {
	entries, err := f.entries()
	all := make([]string, len(entries))
	for i, e := range entries {
		all[i] = e.Name
	}
	for _, e := range entries {
		// The shared folder has no artifacts/, so its other files show among the outputs.
		output := e.Type.IsRegular() && (isOutput(e.Name, all) || f.fixed == sharedDir && !isArtifact(e.Name))
		if p == Whole || output == (p == OutputsPart) {
			names = append(names, e.Name)
		}
	}
	return names, ignoreMissing(err)
}

// Find returns what a name stands for in a part. That has another name only for
// an artifact's number and for a nested subagent's output.
func (f Folder) Find(p Part, name string) (target string, info fs.FileInfo, err error) {
	info, err = f.Stat(name)
	if err == nil && f.checkCase(name) != nil {
		err = syscall.ENOENT
	}
	switch {
	case p == OutputsPart && err == nil && (info.IsDir() || isArtifact(name)):
		err = syscall.ENOENT
	case p == OutputsPart && errors.Is(err, fs.ErrNotExist):
		if nested := f.OutputPath(name); nested != name {
			name = nested
			info, err = f.Stat(name)
		}
	case p == ArtifactsPart && errors.Is(err, fs.ErrNotExist) && isNumber(name):
		if name, err = f.Artifact(name); err == nil {
			info, err = f.Stat(name)
		}
	}
	return name, info, err
}

// pattern checks a new name, and reports whether it asks for a number.
func (p Part) pattern(name string) (_ namePattern, numbered bool, err error) {
	switch {
	case IsFinders(name):
	case p == ArtifactsPart && isNumber(name):
		err = store.Errorf(syscall.EINVAL, "an all-digit name stands for artifact://<n>; a new artifact is named like +.bash.log")
	case p == ArtifactsPart:
		return artifactPattern(name)
	case p == OutputsPart && isArtifact(name):
		err = store.Errorf(syscall.EINVAL, "a name like <n>.<tool>.log belongs in artifacts/")
	case p == OutputsPart:
		return outputPattern(name)
	}
	return namePattern{}, false, err
}

// CheckFixed refuses a name that a directory or a renamed file cannot have in the part.
func (p Part) CheckFixed(name string) error {
	_, numbered, err := p.pattern(name)
	if numbered {
		return store.Errorf(syscall.EINVAL, "a + name is numbered when it is opened, and cannot be renamed to")
	}
	return err
}

// Create makes the file name in a part or, for a + name, the next one like it. It
// returns the name that the file has.
func (f Folder) Create(ctx context.Context, p Part, name string, flag int) (*File, string, error) {
	pattern, numbered, err := p.pattern(name)
	if err = errors.Join(err, checkFileName(name)); err != nil {
		return nil, "", err
	}
	if !numbered {
		file, err := f.Open(ctx, name, flag|os.O_CREATE)
		return file, name, err
	}
	made, err := f.allocate(ctx, pattern, flag&storedFlags)
	if err != nil {
		return nil, "", err
	}
	return &File{folder: f, stored: made.File, flag: flag}, made.Name, nil
}

// reservation reads a name like bash.log, Reviewer.md or 0-Plan.+Scout.md.
func (p Part) reservation(name string) (namePattern, error) {
	pattern, numbered, err := p.pattern(name)
	switch {
	case numbered:
	case strings.HasPrefix(name, "."): // what file managers and version control look for
		err = syscall.ENOENT
	case p == ArtifactsPart:
		pattern, _, err = artifactPattern("+." + name)
	default:
		pattern, _, err = outputPattern("+" + name)
	}
	return pattern, err
}

// CheckReservable refuses a name that Folder.Reserve would refuse.
func (p Part) CheckReservable(name string) error {
	_, err := p.reservation(name)
	return err
}

// Reserve makes an empty file with the next number, and returns its name: 3.bash.log
// for bash.log among the artifacts, and 2-Reviewer.md for Reviewer.md among the outputs.
func (f Folder) Reserve(ctx context.Context, p Part, name string) (string, error) {
	pattern, err := p.reservation(name)
	if err != nil {
		return "", err
	}
	made, err := f.allocate(ctx, pattern, os.O_WRONLY)
	if err != nil {
		return "", err
	}
	return made.Name, made.File.Close()
}

// Numbers reports whether a new file with this name would get the next number.
func (p Part) Numbers(name string) bool {
	_, numbered, _ := p.pattern(name)
	return numbered
}
