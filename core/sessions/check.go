package sessions

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"slices"
	"syscall"

	"agentfs/core/blobstore"
	"agentfs/core/internal/persist"
	"agentfs/core/store"
	"agentfs/core/transcript"
)

// maxFaults bounds the faults of a file that is not JSONL at all.
const maxFaults = 1000

// Check implements transcript.Stored.
func (t *Transcript) Check(ctx context.Context, lacks func(blobstore.Hash) string) (faults []transcript.Fault, err error) {
	var readErr error
	err = t.inspect(ctx, func(stored io.Reader) bool {
		faults, readErr = CheckLines(stored, lacks)
		return readErr == nil && len(faults) == 0
	})
	if n := t.name.Load(); n.subagent == "" {
		if h, err := n.session.Header(); err == nil && !h.Found {
			faults = append(faults, transcript.Fault{Kind: transcript.NoHeader, Detail: "oh-my-pi will not resume it; a fork or a move adds one"})
		}
	}
	return faults, cmp.Or(err, readErr)
}

// CheckLines is Transcript.Check for stored lines that are kept elsewhere, as in
// oh-my-pi's archive.
func CheckLines(stored io.Reader, lacks func(blobstore.Hash) string) (faults []transcript.Fault, err error) {
	var number, more int64
	err = eachLine(stored, func(line []byte) {
		number++
		add := func(kind transcript.FaultKind, detail string) {
			if detail != "" && len(faults) < maxFaults {
				faults = append(faults, transcript.Fault{Kind: kind, Line: number, Detail: detail})
			} else if detail != "" {
				more++
			}
		}
		switch {
		case isTooLong(line):
			add(transcript.DamagedLine, fmt.Sprintf("it is longer than the limit of %d MiB", MaxLine>>20))
		case isBlank(bytes.TrimPrefix(line, []byte(bom))):
		case !persist.Valid(line):
			add(transcript.DamagedLine, "it is not JSON")
		case hasRef(line):
			for _, ref := range persist.Refs(line) {
				if hash, ok := blobstore.ParseHash(ref.Name); ok {
					add(transcript.MissingBlob, lacks(hash))
				} else {
					add(transcript.MissingBlob, fmt.Sprintf("%.80q is not a SHA-256", ref.Name))
				}
			}
		}
	})
	if more > 0 {
		faults[len(faults)-1].Detail += fmt.Sprintf("; %d more findings in this file are not shown", more)
	}
	return faults, err
}

// inspect passes the stored bytes to judge, without the unfinished lines of live
// writers in any process. It does not hold writers up, so judge may see a file
// that is being rewritten. If it then objects, it is called once more, and
// writers wait for it.
func (t *Transcript) inspect(ctx context.Context, judge func(stored io.Reader) (ok bool)) error {
	for _, hold := range []bool{false, true} {
		if done, err := t.inspectOnce(ctx, hold, judge); done || err != nil {
			return err
		}
	}
	return nil
}

func (t *Transcript) inspectOnce(ctx context.Context, hold bool, judge func(io.Reader) bool) (done bool, err error) {
	h, err := t.Open(ctx, os.O_RDONLY) // keeps the file open between locks
	if err != nil {
		return false, err
	}
	defer h.Close()
	stamp, err := t.lock(ctx, forReading)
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

// CopyStored fills a file with the stored lines as they were at one moment, without
// the unfinished ones of live writers, and gives it their mode and time. Writers
// wait for it only if the transcript changed during a first try.
func (t *Transcript) CopyStored(ctx context.Context, file *store.File) error {
	stamp, err := t.StatStored()
	if err != nil {
		return err
	}
	var copyErr error
	err = t.inspect(ctx, func(stored io.Reader) bool {
		_, seekErr := file.Seek(0, io.SeekStart)
		copyErr = cmp.Or(seekErr, file.Truncate(0), copyOut(file, stamp, stored))
		return false // so that inspect checks for a change
	})
	return cmp.Or(err, copyErr)
}

// settledSize returns where the tails of open handles start in the locked file.
func (t *Transcript) settledSize(size int64) (int64, error) {
	l, _, err := t.readOwners()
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
