package merge

import (
	"bytes"
	"errors"
	"io"
	"os"
	"slices"
	"strings"

	"github.com/tidwall/gjson"
	"golang.org/x/sys/unix"

	"agentfs/core/files"
	"agentfs/core/redact"
)

// action is what to do with a source's file, given what the target has under its name.
type action int

const (
	keepStored   action = iota // the source has nothing new
	keepEqual                  // the stored file has the same content
	keepBoth                   // try the next conflict name
	refuseBlank                // the source has lost its content
	addFile                    // the name is free
	appendRest                 // the stored file is the start of the source
	appendNew                  // the two differ, and the source has new lines
	replaceFile                // the stored file is an earlier version, or is damaged
	restoreBlobs               // the stored file lacks blobs, which the source may have
)

// IsLines reports whether a file's writer normally only adds lines to it.
func IsLines(name string) bool { return strings.HasSuffix(name, ".jsonl") }

// comparison is a source's file beside a stored one.
type comparison struct {
	in     Incoming
	last   Merged
	stored File
	size   int64 // the stored file's
	mtime  int64 // likewise
	// own says that the stored file is the source's earlier version, and untouched
	// that nothing has written to it since the last merge.
	own, untouched bool
	takeNames      bool
}

// compare chooses the action for a source's file and the stored file called name. For
// an append it also returns the offset in the source to start from.
func (m *Merger) compare(in Incoming, name string, stored files.Info, last Merged) (_ action, from int64, _ error) {
	if m.target.DiffersInCase(name) {
		return keepBoth, 0, nil
	}
	stamp := StoredStampOf(stored)
	own := last.Own == stamp && stored.Type() != unix.S_IFDIR
	if in.Type() != unix.S_IFREG || stored.Type() != unix.S_IFREG {
		if target, _ := m.target.Readlink(name); in.Type() == unix.S_IFLNK && target == in.Target {
			return keepEqual, 0, nil
		}
		return replaceIf(own), 0, nil
	}
	f, err := m.target.Open(name, os.O_RDONLY)
	var act action
	if err == nil {
		defer f.Close()
		act, from, err = comparison{in, last, f, stored.Size, stamp.Modified, own, own || last.Appended == stamp, m.TakeNames}.decide()
	}
	if errors.Is(err, unix.EIO) { // the stored one is damaged, and the source may be all that is left
		return replaceIf(last.Own != StoredStamp{} && stored.Size <= in.Size), 0, nil
	}
	return act, from, err
}

func replaceIf(replace bool) action {
	if replace {
		return replaceFile
	}
	return keepBoth
}

func (c comparison) decide() (_ action, from int64, _ error) {
	in := c.in
	common, err := commonPrefix(in.Content, c.stored, min(in.Size, c.size))
	// A transcript that has lost most of its lines does not replace its earlier version.
	mayReplace := c.own && (!IsLines(in.Name()) || 2*in.Size >= c.size)
	switch {
	case err != nil:
		return keepBoth, 0, err
	case common == in.Size && common == c.size:
		return keepEqual, 0, nil
	case c.stored.LacksBlobs() && !in.blobsRestored && common < min(in.Size, c.size):
		return restoreBlobs, 0, nil
	case in.copyLostLines && c.isUnedited():
		return replaceFile, 0, nil
	case in.onlyGrew && common < c.last.Source.Size: // the stored file was edited, or has earlier lines
		return c.newLines(c.last.Source.Size)
	case common == c.size:
		return appendRest, common, nil
	case in.live && !c.own && isRedacted(c.stored, in.Content, min(in.Size, c.size)):
		if in.Size > c.size {
			return appendNew, c.size, nil
		}
		return keepStored, 0, nil
	case isBlank(in.Content, 0, in.Size) && c.takeNames:
		return keepBoth, 0, nil
	case isBlank(in.Content, 0, in.Size):
		return refuseBlank, 0, nil
	case common == in.Size && (c.takeNames || c.own && !IsLines(in.Name())):
		return replaceIf(mayReplace), 0, nil
	case common == in.Size:
		return keepStored, 0, nil
	case in.Size >= c.size && isBlank(c.stored, common, c.size): // a power cut during an append
		return replaceFile, 0, nil
	case !IsLines(in.Name()):
		return replaceIf(mayReplace), 0, nil
	case hasNUL(in.Content, common, in.Size): // the source is damaged
		return keepBoth, 0, nil
	case sameConversation(linesOf(c.stored, 0, c.size), linesOf(in.Content, 0, in.Size)):
		return replaceIf(mayReplace), 0, nil
	case !in.live:
		return keepBoth, 0, nil
	}
	// The source was removed or emptied, and its agent has gone on under the same name.
	// Unless this source is known to have had the name, it is another machine's file.
	act, from, err := c.newLines(0)
	if known := c.last.Source != (SourceStamp{}) || c.last.Own != (StoredStamp{}); !known && act == appendNew {
		return keepBoth, 0, err
	}
	return act, from, err
}

// isUnedited reports whether a repaired file was a copy of the source's start, and has
// not been edited or redacted. Whatever damaged it may have moved its mtime, too.
func (c comparison) isUnedited() bool {
	if !c.in.onlyGrew || c.last.Own.Size == 0 || c.last.Own.Size != c.last.Source.Size {
		return false
	}
	if c.mtime == c.last.Own.Modified {
		return true
	}
	inSource, err := appendedLines(linesOf(c.in.Content, 0, c.in.Size), linesOf(c.stored, 0, c.size))
	return err == nil && inSource == c.size
}

// isRedacted reports whether the first size bytes of two files differ, and only within
// runs of redact's filler in the stored one that are as long as a secret.
func isRedacted(stored, source io.ReaderAt, size int64) bool {
	storedBytes, sourceBytes := buffered(stored, 0, size), buffered(source, 0, size)
	run, runDiffers, redacted := 0, false, false
	for range size {
		have, storedErr := storedBytes.ReadByte()
		want, sourceErr := sourceBytes.ReadByte()
		switch {
		case storedErr != nil || sourceErr != nil:
			return false
		case have == redact.Filler:
			run++
			runDiffers = runDiffers || want != redact.Filler
			redacted = redacted || runDiffers
		case have != want || runDiffers && run < redact.MinLength:
			return false
		default:
			run, runDiffers = 0, false
		}
	}
	return redacted && (!runDiffers || run >= redact.MinLength)
}

// newLines decides on the source's bytes after those that were merged before. An
// interrupted merge, or another machine's, may have appended some of them already.
func (c comparison) newLines(merged int64) (_ action, from int64, err error) {
	from = merged
	if from < c.in.Size && (!c.untouched || from == 0) {
		lineStart := WholeLines(c.in.Content, 0, merged)
		var n int64
		n, err = overlap(c.stored, c.size, tail(c.in.Content, lineStart), c.in.Size-lineStart)
		from = max(merged, lineStart+n)
	}
	if from == c.in.Size {
		return keepStored, 0, err
	}
	return appendNew, from, err
}

// overlap returns the length of the most lines at the end of a with which b starts.
func overlap(a io.ReaderAt, aSize int64, b io.ReaderAt, bSize int64) (int64, error) {
	first, err := linesOf(b, 0, bSize)()
	at := WholeLines(a, 0, max(0, aSize-bSize))
	for next := linesOf(a, at, aSize); err == nil && at < aSize; {
		var line []byte
		if line, err = next(); len(line) == 0 {
			break
		}
		if rest := aSize - at; err == nil && rest <= bSize && bytes.HasPrefix(first, line) {
			var common int64
			if common, err = commonPrefix(tail(a, at), b, rest); common == rest {
				return rest, nil
			}
		}
		at += int64(len(line))
	}
	return 0, err
}

// sameConversation reports whether a transcript is a rewrite of the stored one, and
// not only its continuation: whether it still has the first record that has an id or
// a time. Agents repeat other records, so those count only in a file without ids.
func sameConversation(stored, source lineReader) bool {
	storedIDs, storedLines := opening(stored)
	ids, lines := opening(source)
	if len(storedIDs) > 0 {
		return slices.Contains(ids, storedIDs[0])
	}
	return slices.ContainsFunc(lines, func(line string) bool { return slices.Contains(storedLines, line) })
}

// opening returns the ids in a transcript's first lines, and those lines that have none.
func opening(next lineReader) (ids, others []string) {
	for range 20 {
		line, _ := next()
		fields := gjson.GetManyBytes(line, "uuid", "id", "timestamp")
		if i := slices.IndexFunc(fields, gjson.Result.Exists); i >= 0 {
			ids = append(ids, fields[i].Raw)
		} else if len(bytes.TrimSpace(line)) > 0 {
			others = append(others, string(line))
		}
	}
	return ids, others
}
