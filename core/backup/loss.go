package backup

import (
	"bufio"
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"math"
	"path"
	"slices"

	"agentfs/core/blobstore"
	"agentfs/core/sessions"
	"agentfs/core/transcript"
)

// lossIn says how a text that does not start with the old one is worse than that, or
// returns "". Unless the loss is certain, it may also be an edit.
func lossIn(f file, staged, old io.ReaderAt) (loss string, certain bool) {
	ext, changed := path.Ext(f.Path), changedBytes(staged, old, f.isSession())
	if changed > 1 && startsWithRedacted(buffered(staged), buffered(old)) {
		return "", false
	}
	if f.isTranscript() && ext == ".jsonl" {
		if now := damagedLines(staged); len(now) > len(damagedLines(old)) {
			return fmt.Sprintf("line %d is damaged: %s", now[0].Line, now[0].Detail), true
		}
	}
	switch {
	case f.isTranscript() && changed == 0:
		return "it has lost its end", false
	case f.isTranscript() && changed == 1:
		return "one byte has changed, as by a failing disk", false
	case ext == ".zst" || ext == ".gz": // redact compresses these anew
		return "", false
	case !hasNUL(old) && hasNUL(staged):
		return "it was text, and now has NUL bytes", false
	case ext == ".json" && !isJSON(staged) && isJSON(old):
		return "it is no longer valid JSON", false
	case f.isTranscript():
		if line := firstLostLine(staged, old, f.isSession()); line > 0 {
			return fmt.Sprintf("it has lost lines, from line %d on", line), false
		}
	}
	return "", false
}

// firstLostLine returns the number of the first sound line of old that staged does not
// have in its turn, or 0. It passes over a session's title and header, which a move rewrites.
func firstLostLine(staged, old io.ReaderAt, isSession bool) int {
	stagedLines, oldLines := buffered(staged), buffered(old)
	for number := 1; ; number++ {
		want, _ := oldLines.ReadBytes('\n')
		if len(want) == 0 {
			return 0
		}
		for found := isSession && number <= 2 || !json.Valid(want); !found; {
			line, _ := stagedLines.ReadBytes('\n')
			if len(line) == 0 {
				return number
			}
			// An image may have become a reference, and redact renames blobs.
			found = hasReference(line) || hasReference(want) || startsWithRedacted(bytes.NewReader(line), bytes.NewReader(want))
		}
	}
}

func hasReference(line []byte) bool { return bytes.Contains(line, []byte(blobstore.RefPrefix)) }

// startsWithRedacted reports whether text starts with old, but for the Xs that redact writes.
func startsWithRedacted(text, old io.ByteReader) bool {
	for {
		want, err := old.ReadByte()
		if err != nil {
			return errors.Is(err, io.EOF)
		}
		if got, err := text.ReadByte(); err != nil || got != want && got != 'X' {
			return false
		}
	}
}

func hasNUL(text io.ReaderAt) bool {
	for reader := buffered(text); ; {
		if _, err := reader.ReadSlice(0); !errors.Is(err, bufio.ErrBufferFull) {
			return err == nil
		}
	}
}

func isJSON(text io.ReaderAt) bool {
	data, err := io.ReadAll(buffered(text))
	return err == nil && json.Valid(data)
}

// changedBytes counts, up to 2, the offsets at which both texts have a byte and differ.
// Any change in a session's title or header counts as 2, since a move rewrites those.
func changedBytes(a, b io.ReaderAt, isSession bool) (changed int) {
	readerA, readerB := buffered(a), buffered(b)
	for line := 1; changed < 2; {
		x, errA := readerA.ReadByte()
		y, errB := readerB.ReadByte()
		if errors.Is(errA, io.EOF) || errors.Is(errB, io.EOF) {
			break
		}
		if errA != nil || errB != nil || x != y && isSession && line <= 2 {
			return 2
		}
		if x != y {
			changed++
		} else if x == '\n' {
			line++
		}
	}
	return changed
}

func buffered(text io.ReaderAt) *bufio.Reader {
	return bufio.NewReaderSize(io.NewSectionReader(text, 0, math.MaxInt64), 64<<10)
}

func damagedLines(text io.ReaderAt) []transcript.Fault {
	faults, _ := sessions.CheckLines(buffered(text), noBlobLacks)
	return slices.DeleteFunc(faults, func(f transcript.Fault) bool { return f.Kind != transcript.DamagedLine })
}
