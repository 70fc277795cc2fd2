package resume

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/klauspost/compress/gzip"

	"agentfs/core/conversation"
	"agentfs/core/history"
	"agentfs/core/sessions"
	"agentfs/core/store"
)

// restoreSession gives oh-my-pi a session of sessions/ in the stored form, which is its
// own, with the artifacts and blobs. Any copy of the session may have those.
func (p *preparation) restoreSession(ctx context.Context, c *history.Conversation) (string, error) {
	s, err := p.repo.Sessions.Get(conversation.SessionOf(c.Transcript))
	if err != nil {
		return "", err
	}
	dest, err := p.destination(ctx, c, s.File())
	if err != nil {
		return "", err
	}
	names := c.Sessions()
	if err := p.restoreBlobs(ctx, names); err != nil {
		return "", err
	}
	for _, name := range names {
		copied, err := p.repo.Sessions.Get(name)
		if err == nil {
			err = p.restoreArtifacts(p.repo.Store.Sessions(), copied.File(), dest)
		}
		if err != nil {
			return "", err
		}
	}
	if err := p.unarchiveIfLonger(dest, c.Size); err != nil {
		return "", err
	}
	return dest, p.restorePlain(p.repo.Store.Sessions(), s.File(), dest, true)
}

// unarchiveIfLonger puts back what oh-my-pi's gc has archived, if dest is missing and that
// has turns which were never imported.
func (p *preparation) unarchiveIfLonger(dest string, storedSize int64) error {
	archived := findInProjects(p.dirs[1], filepath.Base(dest)+".gz")
	if archived == "" || exists(dest) {
		return nil
	}
	text, err := gunzip(archived)
	if err != nil {
		p.Notes = append(p.Notes, fmt.Sprintf("%s may have later turns than the store, and cannot be read: %v", archived, err))
	}
	if err != nil || int64(len(text)) <= storedSize {
		return nil
	}
	project, err := store.OpenDir(filepath.Dir(archived))
	if err != nil {
		return err
	}
	defer project.Close()
	if err := p.restoreArtifacts(project, filepath.Base(dest), dest); err != nil {
		return err
	}
	p.Restored++
	return create(dest, bytes.NewReader(text))
}

func gunzip(name string) ([]byte, error) {
	f, err := os.Open(name)
	if err != nil {
		return nil, err
	}
	defer f.Close()
	text, err := gzip.NewReader(f)
	if err != nil {
		return nil, err
	}
	return io.ReadAll(text)
}

// restoreArtifacts copies the artifact directory of a transcript in dir, if it has one, to that of dest.
func (p *preparation) restoreArtifacts(dir *store.Dir, transcript, dest string) error {
	artifacts := strings.TrimSuffix(transcript, ".jsonl")
	if _, err := dir.Lstat(artifacts); errors.Is(err, fs.ErrNotExist) {
		return nil
	}
	return dir.Walk(artifacts, func(name string, kind fs.FileMode, err error) error {
		if err != nil || !kind.IsRegular() {
			return err
		}
		return p.restorePlain(dir, name, strings.TrimSuffix(dest, ".jsonl")+name[len(artifacts):], false)
	})
}

// restoreBlobs gives oh-my-pi the blobs of every transcript in the named sessions.
func (p *preparation) restoreBlobs(ctx context.Context, names []string) error {
	home, err := p.agent.Home()
	if err != nil {
		return err
	}
	return p.repo.Sessions.Walk(func(e sessions.File) error {
		if e.Transcript == nil || !slices.Contains(names, conversation.SessionOf(e.Path)) {
			return nil
		}
		blobs, err := e.Transcript.Blobs(ctx)
		for hash := range blobs {
			if err == nil {
				err = p.restorePlain(p.repo.Store.Blobs(), hash.String(), filepath.Join(home, "blobs", hash.String()), false)
			}
		}
		return err
	})
}

func (p *preparation) restorePlain(dir *store.Dir, name, dest string, isTranscript bool) error {
	f, err := dir.Open(name)
	if err != nil {
		return err
	}
	defer f.Close()
	info, err := f.Stat()
	if err != nil {
		return err
	}
	return p.put(source{f, info.Size(), info.ModTime(), isTranscript}, dest)
}
