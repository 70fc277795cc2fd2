package sessions

import (
	"bytes"
	"encoding/json"
	"errors"
	"io"
	"os"
	"path"
	"slices"
	"sync/atomic"
	"syscall"

	"agentfs/core/blobstore"
	"agentfs/core/store"
)

// Sizes returns the size that a read gives, the stored size, and the
// size of each blob that it shows, all of one moment. It reads no blob.
func (t *Transcript) Sizes() (presented, stored int64, blobs map[blobstore.Hash]int64, err error) {
	blobs = map[blobstore.Hash]int64{}
	err = t.view(func() error {
		stored = t.index.stamp.Size
		presented = t.index.Size(stored)
		for _, e := range t.index.Extents() {
			blobs[e.Hash] = e.Size
		}
		return nil
	})
	return presented, stored, blobs, err
}

// Inspect passes the stored bytes to judge, without the unfinished lines of live
// writers in any process. It does not hold writers up, so judge may see a file
// that is being rewritten. If it then objects, it is called once more, and
// writers wait for it.
func (t *Transcript) Inspect(judge func(stored io.Reader) (ok bool)) error {
	for _, hold := range []bool{false, true} {
		if done, err := t.inspect(hold, judge); done || err != nil {
			return err
		}
	}
	return nil
}

func (t *Transcript) inspect(hold bool, judge func(io.Reader) bool) (done bool, err error) {
	h, err := t.Open(os.O_RDONLY) // keeps the file open between locks
	if err != nil {
		return false, err
	}
	defer h.Close()
	stamp, err := t.lock(forReading)
	if err != nil {
		return false, err
	}
	file := t.file
	size, err := t.settledSize(stamp.Size)
	if hold {
		defer t.unlock()
	} else {
		t.unlock()
	}
	if err != nil {
		return false, err
	}
	if judge(io.NewSectionReader(file, 0, size)) {
		return true, nil
	}
	now, err := file.Stamp()
	return err == nil && now == stamp, nil
}

// settledSize returns where the tails of open handles start in the locked file.
func (t *Transcript) settledSize(size int64) (int64, error) {
	l, _, err := t.readLedger()
	if errors.Is(err, syscall.EROFS) { // nobody holds it, and it could not be removed
		return size, nil
	}
	if err != nil || len(l.Tails) == 0 {
		return size, err
	}
	end, err := readEnd(t.file, size, l)
	if slices.ContainsFunc(end.tails, func(tl tail) bool { return tl.owner != "" }) {
		size = end.start
	}
	return size, err
}

// EachLine passes r's lines to visit with their numbers, from 1. The last may
// have no LF. A line over MaxLine is never held, and is passed as nil.
func EachLine(r io.Reader, visit func(number int64, line []byte)) error {
	var number int64
	commit := func(lines []byte) error {
		for line := range bytes.Lines(lines) {
			number++
			visit(number, line)
		}
		return nil
	}
	held := lineBuffer{total: new(atomic.Int64)}
	defer held.reset()
	buf := chunks.Get().(*[chunkSize]byte)
	defer chunks.Put(buf)
	for skipping := false; ; {
		n, readErr := r.Read(buf[:])
		for piece := buf[:n]; len(piece) > 0; {
			if skipping {
				_, rest, ended := bytes.Cut(piece, []byte("\n"))
				piece, skipping = rest, !ended
			}
			err := held.feed(piece, commit)
			if err == nil {
				break
			} else if !errors.Is(err, errLineTooLong) {
				return err
			}
			held.reset()
			number, skipping = number+1, true
			visit(number, nil)
		}
		if errors.Is(readErr, io.EOF) {
			return commit(held.held)
		} else if readErr != nil {
			return readErr
		}
	}
}

// IsArtifactDir reports whether a directory in a project has the name of a
// session's artifact directory.
func IsArtifactDir(base string) bool {
	_, _, dated := parseBase(base)
	return dated
}

// PendingMove reads the journal of a move that is under way or was interrupted.
// It returns the journal's name in .agentfs/, or "" if there is none, and the
// names below sessions/ that must stay for the move to be undone: none if the
// journal is damaged. Listing the catalog of a writable store undoes the move.
func PendingMove(st *store.Store) (journal string, needs []string, err error) {
	data, err := st.State().ReadFile(moveJournal)
	if err != nil {
		return "", nil, ignoreMissing(err)
	}
	var m move
	if json.Unmarshal(data, &m) != nil || !store.IsTemp(path.Base(m.Temp)) {
		return moveJournal, nil, nil
	}
	return moveJournal, []string{m.Temp, artifactDir(m.From), artifactDir(m.To)}, nil
}
