package sessions

import (
	"bytes"
	"encoding/json"
	"hash/crc32"
	"io"
	"os"
	"path"
	"time"

	"agentfs/core/blobstore"
	"agentfs/core/store"
)

// tailOwners says whose unfinished lines stand at the end of a transcript, so that
// writers in any process can put their own lines before them. It is a small file
// in .agentfs/tails/, read and written under the transcript's lock. Each handle
// that it names keeps a shared lock on it: with no lock left it means nothing,
// which also ends the claims of a process that died.
type tailOwners struct {
	// Tails stand in this order, joined by LFs, up to the end of the file.
	Tails []ownedTail `json:"tails"`
	// Sum is of those bytes. They are found by content, not by offset, because
	// a move or an edit may change what comes before.
	Sum uint32 `json:"crc32"`
}

type ownedTail struct {
	Owner string `json:"owner"` // "" once its handle is closed
	Size  int64  `json:"size"`
	// Synced says that fsync has acknowledged some of it.
	Synced bool `json:"synced,omitempty"`
}

const ownersDir = "tails"

func (t *Transcript) ownersName() string {
	n := t.name.Load()
	return path.Join(ownersDir, blobstore.Sum([]byte(n.session.base + "/" + n.subagent)).String()[:32])
}

// readOwners returns the list of owners and the time of its latest flush. It removes
// one that nobody holds.
func (t *Transcript) readOwners() (l tailOwners, flushed time.Time, err error) {
	state := t.catalog.store.State()
	f, err := state.Open(t.ownersName())
	if err != nil {
		return l, flushed, ignoreMissing(err)
	}
	defer f.Close()
	if unused, _ := f.TryLock(store.Exclusive); unused {
		f.Unlock()
		return l, flushed, state.Remove(t.ownersName())
	}
	stamp, err := f.Stamp()
	if err != nil {
		return l, flushed, err
	}
	if json.NewDecoder(f).Decode(&l) != nil { // a writer died in the middle
		l = tailOwners{}
	}
	return l, time.Unix(0, stamp.Modified), nil
}

// holdOwners opens the list of owners with a shared lock, which lasts until it is closed.
func (t *Transcript) holdOwners() (*store.File, error) {
	state := t.catalog.store.State()
	if err := state.MkdirAll(ownersDir); err != nil {
		return nil, err
	}
	f, err := state.OpenFile(t.ownersName(), os.O_RDWR|os.O_CREATE)
	if err != nil {
		return nil, err
	}
	// Only readOwners locks it exclusively, and never while the transcript is locked for writing.
	if _, err := f.TryLock(store.Shared); err != nil {
		_ = f.Close()
		return nil, err
	}
	return f, nil
}

// writeOwners overwrites in place, which works on a full disk. What an earlier,
// longer one leaves after the value is not read.
func (t *Transcript) writeOwners(l tailOwners) error {
	f, err := t.catalog.store.State().OpenFile(t.ownersName(), os.O_WRONLY)
	if err != nil {
		return ignoreMissing(err)
	}
	defer f.Close()
	return json.NewEncoder(f).Encode(l)
}

// tail is an unfinished line in its stored form.
type tail struct {
	owner  string
	text   []byte
	synced bool
}

func joinTails(tails []tail) ([]byte, tailOwners) {
	var l tailOwners
	texts := make([][]byte, len(tails))
	for i, tl := range tails {
		texts[i] = tl.text
		l.Tails = append(l.Tails, ownedTail{tl.owner, int64(len(tl.text)), tl.synced})
	}
	if len(texts) == 1 {
		l.Sum = crc32.ChecksumIEEE(texts[0])
		return texts[0], l
	}
	text := bytes.Join(texts, []byte("\n"))
	l.Sum = crc32.ChecksumIEEE(text)
	return text, l
}

// fileEnd is the part of a transcript that is not settled.
type fileEnd struct {
	start int64
	text  []byte
	tails []tail
	// unended says that the file ends in a fragment too long to go on from.
	unended bool
}

func readEnd(file io.ReaderAt, size int64, l tailOwners) (fileEnd, error) {
	end := fileEnd{start: size + 1}
	for _, tl := range l.Tails {
		end.start -= max(0, tl.Size) + 1
	}
	var err error
	if len(l.Tails) > 0 && end.start >= 0 && end.start < size {
		if end.text, err = readChunk(file, make([]byte, size-end.start), end.start, size); err != nil {
			return end, err
		}
		if rest := end.text; crc32.ChecksumIEEE(rest) == l.Sum {
			for _, tl := range l.Tails {
				end.tails = append(end.tails, tail{tl.Owner, rest[:tl.Size], tl.Synced})
				rest = rest[min(int64(len(rest)), tl.Size+1):]
			}
			return end, nil
		}
	}
	start, err := fragmentStart(file, size)
	if err != nil || start == size || size-start > MaxLine {
		return fileEnd{start: size, unended: start < size}, err
	}
	text, err := readChunk(file, make([]byte, size-start), start, size)
	return fileEnd{start: start, text: text, tails: []tail{{text: text}}}, err
}
