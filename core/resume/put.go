package resume

import (
	"crypto/sha256"
	"errors"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"time"

	"agentfs/core/agents"
	"agentfs/core/store"
)

// source is an open file of the store.
type source struct {
	content      io.ReaderAt
	size         int64
	modified     time.Time
	isTranscript bool
}

// put writes dest if it is missing. Its mtime is then the present, so that the agent's
// next cleanup spares it.
func (p *preparation) put(src source, dest string) error {
	stored := io.NewSectionReader(src.content, 0, src.size)
	info, err := os.Stat(dest)
	switch {
	case err == nil && src.isTranscript && info.Size() < src.size && filepath.Ext(dest) != ".zst":
		return p.extend(src, dest, info)
	case !errors.Is(err, fs.ErrNotExist):
		return err
	}
	var content io.Reader = stored
	if p.agent == agents.Gemini && src.isTranscript {
		if content, err = p.geminiContent(stored, dest); err != nil {
			return err
		}
	}
	p.Restored++
	return create(dest, content)
}

// extend appends what the agent's transcript lacks, if it is an older start of the stored
// one, as when the conversation went on at another machine.
func (p *preparation) extend(src source, dest string, info fs.FileInfo) error {
	f, err := os.OpenFile(dest, os.O_RDWR|os.O_APPEND, 0)
	if err != nil {
		return err
	}
	defer f.Close()
	theirs, err := digest(f)
	if err != nil {
		return err
	}
	ours, err := digest(io.NewSectionReader(src.content, 0, info.Size()))
	if err != nil {
		return err
	}
	if theirs != ours || info.ModTime().After(src.modified) {
		p.Notes = append(p.Notes, dest+" is shorter than the store's copy, but has changed since and stays as it is: move it away to resume from the store's")
		return nil
	}
	p.Restored++
	if _, err := io.Copy(f, io.NewSectionReader(src.content, info.Size(), src.size-info.Size())); err != nil {
		return errors.Join(err, f.Truncate(info.Size()), os.Chtimes(dest, time.Time{}, info.ModTime()))
	}
	return f.Sync()
}

func digest(content io.Reader) (string, error) {
	hash := sha256.New()
	_, err := io.Copy(hash, content)
	return string(hash.Sum(nil)), err
}

// create writes a new file, whole or not at all. If another process has just written it, that one stays.
func create(name string, content io.Reader) error {
	if err := os.MkdirAll(filepath.Dir(name), 0o700); err != nil {
		return err
	}
	dir, err := store.OpenDir(filepath.Dir(name))
	if err != nil {
		return err
	}
	defer dir.Close()
	temp, err := dir.CreateTemp(".")
	if err != nil {
		return err
	}
	defer temp.Discard()
	if _, err := io.Copy(temp, content); err != nil {
		return err
	}
	if err := temp.Publish(filepath.Base(name), store.NoReplace); !errors.Is(err, fs.ErrExist) {
		return err
	}
	return nil
}
