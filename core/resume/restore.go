package resume

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"path"
	"path/filepath"
	"slices"
	"strings"
	"syscall"

	"agentfs/core/agents"
	"agentfs/core/history"
	"agentfs/core/store"
	"agentfs/core/transcript"
	"agentfs/core/trash"
)

// restore puts back a conversation's files, and returns where the agent has its latest transcript.
func (p *preparation) restore(ctx context.Context, c *history.Conversation) (latest string, err error) {
	if c.Session {
		return p.restoreSession(ctx, c)
	}
	var needed []*history.Conversation
	if p.agent == agents.Codex { // a fork refers to its parent's file, and each subagent is a thread
		needed = append(c.Bases(), c.WithSubagents()[1:]...)
	}
	for _, thread := range append(needed, c) {
		for _, f := range thread.Files {
			if f.Copy {
				continue
			}
			if latest, err = p.destination(ctx, thread, f.Path); err != nil {
				return "", err
			}
			if err := p.restoreFile(ctx, f.Path, latest, true); err != nil {
				return "", err
			}
		}
	}
	if p.agent == agents.Codex {
		return latest, nil
	}
	return latest, p.restoreSideFiles(ctx, c, filepath.Dir(latest))
}

// restoreSideFiles puts subagents' transcripts, saved outputs and the like in the same
// place relative to the transcript, which is in dir. Any copy of it may have them.
func (p *preparation) restoreSideFiles(ctx context.Context, c *history.Conversation, dir string) error {
	for _, f := range c.Files {
		names := slices.Clone(f.Side)
		for _, subagent := range c.WithSubagents()[1:] {
			if store.Within(subagent.Transcript, path.Dir(f.Path)) {
				names = append(names, subagent.Transcript)
			}
		}
		for _, name := range names {
			relative, err := filepath.Rel(path.Dir(f.Path), name)
			dest := filepath.Join(dir, relative)
			if err != nil || !store.Within(dest, p.dirs[0]) {
				continue
			}
			// A cleanup takes each file when that is old enough, so some may have been kept.
			if err := errors.Join(p.restoreFile(ctx, name, dest, false), p.restoreFile(ctx, trash.KeptPath(name), dest, false)); err != nil {
				return err
			}
		}
	}
	return nil
}

// restoreFile puts back a file or a directory of files/, if the store has it.
func (p *preparation) restoreFile(ctx context.Context, stored, dest string, isTranscript bool) error {
	tree, err := p.repo.Files()
	if err != nil {
		return err
	}
	name := strings.TrimPrefix(stored, "files/")
	_, info, err := tree.Root().Lookup(ctx, name)
	switch {
	case errors.Is(err, fs.ErrNotExist) && !isTranscript:
		return nil
	case err != nil:
		return err
	case info.Type() == syscall.S_IFDIR:
		entries, err := tree.List(name)
		for _, e := range entries {
			if err == nil {
				err = p.restoreFile(ctx, path.Join(stored, e.Name), filepath.Join(dest, e.Name), false)
			}
		}
		return err
	case info.Type() != syscall.S_IFREG, path.Ext(name) == ".lock", !isTranscript && ownName(name) != path.Base(name):
		return nil
	}
	f, err := tree.Export(ctx, name)
	if err == nil {
		defer f.Close()
		err = p.put(source{transcript.ReaderAt(ctx, f.Pread), info.Size, info.Mtime, isTranscript}, dest)
	}
	if errors.Is(err, syscall.EIO) {
		return fmt.Errorf("%s: %w", stored, err)
	}
	return err
}
