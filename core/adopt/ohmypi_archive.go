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
	"agentfs/core/transcript"
)

const (
	gzipSuffix = ".gz"
	// These bound the disk that a small file can ask for. Real transcripts shrink to about a seventh.
	maxGzipRatio  = 200 // after the first gzipRatioFrom bytes
	gzipRatioFrom = 64 << 20
)

// isOhMyPiArchive reports whether a source is where oh-my-pi's gc moves old sessions. That
// has the layout of sessions/, with each session's own transcript gzipped.
func isOhMyPiArchive(e agents.RegistryEntry) bool {
	return isOhMyPi(e) && e.Name == agents.OhMyPi.TopName(agents.OhMyPi.Dirs[1])
}

// unarchived shows such a directory as it was before: NAME.jsonl.gz is NAME.jsonl. It is only read.
type unarchived struct{ *merge.Plain }

func (u unarchived) isGzipped(name string) bool {
	if !merge.IsLines(name) {
		return false
	}
	_, err := u.Plain.Stat(name + gzipSuffix)
	return !errors.Is(err, fs.ErrNotExist)
}

func (u unarchived) Path(name string) string {
	if u.isGzipped(name) {
		name += gzipSuffix
	}
	return u.Plain.Path(name)
}

func (u unarchived) List(dir string) ([]string, error) {
	names, err := u.Plain.List(dir)
	for i, name := range names {
		if original := strings.TrimSuffix(name, gzipSuffix); merge.IsLines(original) {
			names[i] = original
		}
	}
	isUnfinished := func(name string) bool { return strings.Contains(name, ".jsonl.gz.") && filepath.Ext(name) == ".tmp" }
	slices.Sort(names)
	return slices.DeleteFunc(slices.Compact(names), isUnfinished), err
}

func (u unarchived) Stat(name string) (files.Info, error) {
	if !u.isGzipped(name) {
		return u.Plain.Stat(name)
	}
	f, info, err := u.openGzipped(name)
	if err != nil {
		return info, err
	}
	return info, f.Close()
}

// Open checks a gzipped transcript whole, since a merge stops short of its checksum.
func (u unarchived) Open(name string, flag int) (merge.File, error) {
	if !u.isGzipped(name) {
		return u.Plain.Open(name, flag)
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
	info, err := u.Plain.Stat(name)
	if err != nil {
		return nil, info, err
	}
	var trailer [4]byte
	if info.Type() != unix.S_IFREG || info.Size < int64(len(trailer)) {
		return nil, info, fmt.Errorf("%s is not a gzip file", u.Plain.Path(name))
	}
	f, err := u.Plain.Open(name, os.O_RDONLY)
	if err != nil {
		return nil, info, err
	}
	_, err = f.ReadAt(trailer[:], info.Size-int64(len(trailer)))
	size := int64(binary.LittleEndian.Uint32(trailer[:]))
	if size > max(gzipRatioFrom, maxGzipRatio*info.Size) {
		err = fmt.Errorf("%s is cut short, or decompresses to more than %d times its size", u.Plain.Path(name), maxGzipRatio)
	}
	if err != nil {
		return nil, info, errors.Join(err, f.Close())
	}
	info.Size, info.Blocks = size, (size+511)/512
	return f, info, nil
}

type gunzipped struct {
	merge.File
	text io.ReaderAt
}

func (g gunzipped) ReadAt(p []byte, off int64) (int, error) { return g.text.ReadAt(p, off) }
