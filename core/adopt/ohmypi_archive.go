package adopt

import (
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"math"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/klauspost/compress/gzip"
	"golang.org/x/sys/unix"

	"agentfs/core/adopt/internal/merge"
	"agentfs/core/agents"
	"agentfs/core/files"
	"agentfs/core/store"
	"agentfs/core/transcript"
)

// gzipSuffix is what oh-my-pi's gc adds to the name of a transcript that it archives.
const gzipSuffix = ".gz"

// archiveOf returns the directory to which that gc has moved a source's old sessions, or "".
// It has the layout of sessions/. A session directory outside the home has no archive.
func archiveOf(e agents.RegistryEntry) string {
	archive := filepath.Join(e.Home, "archive", "sessions")
	if !isOhMyPi(e) || store.RealPath(e.Path) != store.RealPath(filepath.Join(e.Home, "sessions")) || !exists(archive) {
		return ""
	}
	return store.RealPath(archive)
}

// unarchived shows oh-my-pi's sessions/ with the archived sessions back in their places.
// A session so keeps its name, and an edit or a removal of its copy lasts. It is only read.
type unarchived struct {
	*merge.Plain
	archive *merge.Plain
}

// locate returns the tree that has a file, and whether it is gzipped there.
func (u unarchived) locate(name string) (_ *merge.Plain, gzipped bool) {
	has := func(tree *merge.Plain, name string) bool {
		_, err := tree.Stat(name)
		return !errors.Is(err, fs.ErrNotExist)
	}
	switch {
	case has(u.Plain, name):
		return u.Plain, false
	case merge.IsLines(name) && has(u.archive, name+gzipSuffix):
		return u.archive, true
	}
	return u.archive, false
}

func (u unarchived) Path(name string) string {
	tree, gzipped := u.locate(name)
	if gzipped {
		name += gzipSuffix
	}
	return tree.Path(name)
}

func (u unarchived) Readlink(name string) (string, error) {
	tree, _ := u.locate(name)
	return tree.Readlink(name)
}

func (u unarchived) List(dir string) ([]string, error) {
	names, err := u.Plain.List(dir)
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return nil, err
	}
	archived, err := u.archive.List(dir)
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return nil, err
	}
	for _, name := range archived {
		if original := strings.TrimSuffix(name, gzipSuffix); merge.IsLines(original) {
			name = original
		}
		names = append(names, name)
	}
	slices.Sort(names)
	return slices.Compact(names), nil
}

func (u unarchived) Stat(name string) (files.Info, error) {
	tree, gzipped := u.locate(name)
	if !gzipped {
		return tree.Stat(name)
	}
	f, info, err := u.openGzipped(name)
	if err != nil {
		return info, err
	}
	return info, f.Close()
}

// Open checks a gzipped transcript whole, since a merge stops short of its checksum.
func (u unarchived) Open(name string, flag int) (merge.File, error) {
	tree, gzipped := u.locate(name)
	if !gzipped {
		return tree.Open(name, flag)
	}
	f, info, err := u.openGzipped(name)
	if err != nil {
		return nil, err
	}
	start := func() (io.Reader, error) { return gzip.NewReader(io.NewSectionReader(f, 0, math.MaxInt64)) }
	text, err := start()
	var size int64
	if err == nil {
		size, err = io.Copy(io.Discard, io.LimitReader(text, info.Size+1))
	}
	if err == nil && size != info.Size {
		err = errors.New("its trailer has another size than its content")
	}
	if err != nil {
		return nil, errors.Join(fmt.Errorf("it does not decompress: %w", err), f.Close())
	}
	return gunzipped{f, &transcript.Stream{Start: start}}, nil
}

// openGzipped also describes the transcript, with the size in gzip's trailer.
func (u unarchived) openGzipped(name string) (merge.File, files.Info, error) {
	name += gzipSuffix
	info, err := u.archive.Stat(name)
	if err != nil {
		return nil, info, err
	}
	var trailer [4]byte
	if info.Type() != unix.S_IFREG || info.Size < int64(len(trailer)) {
		return nil, info, fmt.Errorf("%s is not a gzip file", u.archive.Path(name))
	}
	f, err := u.archive.Open(name, os.O_RDONLY)
	if err != nil {
		return nil, info, err
	}
	if _, err := f.ReadAt(trailer[:], info.Size-int64(len(trailer))); err != nil {
		return nil, info, errors.Join(err, f.Close())
	}
	info.Size = int64(binary.LittleEndian.Uint32(trailer[:]))
	info.Blocks = (info.Size + 511) / 512
	return f, info, nil
}

type gunzipped struct {
	merge.File
	text io.ReaderAt
}

func (g gunzipped) ReadAt(p []byte, off int64) (int, error) { return g.text.ReadAt(p, off) }
