package merge

import (
	"bufio"
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"io"
	"io/fs"
	"os"

	"golang.org/x/sys/unix"

	"agentfs/core/files"
)

// Checkpoint says how much of a file has been merged. It is saved as gob, so the names
// of its fields must stay.
type Checkpoint struct {
	// Name is the file's path in the source.
	Name string
	// Done is how much of the file is in the store.
	Done int64
	// Appending says that lines after Done may be in the stored transcript too,
	// somewhere after its offset At.
	Appending bool
	At        int64
	// Merged is for a file that is no transcript.
	Merged Merged
}

// AppendLines appends the bytes of in from c.Done on to the stored transcript of its
// name, which it creates if need be. It saves c before and after the append, so that
// after a kill it can tell which lines have arrived.
func (m *Merger) AppendLines(ctx context.Context, in Incoming, c Checkpoint, save func(Checkpoint) error) error {
	if in.Size < c.Done { // its writer has started it again
		c = Checkpoint{Name: c.Name}
	}
	if in.Size == c.Done && c.Done > 0 {
		return nil
	}
	first, unlock, err := m.lock(ctx, in.Name())
	if err != nil {
		return err
	}
	defer unlock()
	f, name, err := m.openToAppend(first, in)
	if err != nil {
		return err
	}
	defer f.Close()
	before, err := m.target.Stat(name)
	if err != nil {
		return err
	}
	if err := c.skipStored(f, before.Size, in); err != nil {
		return err
	}
	if c.Done < in.Size {
		if c.Appending { // what was found must be on the disk before the checkpoint says so
			if err := errors.Join(f.Fsync(ctx), m.Sync()); err != nil {
				return err
			}
		}
		c.Appending, c.At = true, before.Size
		if err := save(c); err != nil {
			return err
		}
		if err := appendTail(f, before.Size, in, c.Done); err != nil {
			return err
		}
		if err := c.readBack(f, in); err != nil {
			return err
		}
		// Agents resume the session with the latest time, which must not be the merge's.
		mtime := in.Mtime
		if before.Size > 0 && before.Mtime.After(mtime) {
			mtime = before.Mtime
		}
		if err := m.target.SetAttr(name, files.Change{Mtime: mtime}); err != nil {
			return err
		}
	}
	if err := errors.Join(f.Fsync(ctx), m.Sync()); err != nil || in.Size == 0 {
		return err
	}
	return save(Checkpoint{Name: c.Name, Done: in.Size})
}

// readBack checks that the lines which were just appended are in the stored transcript.
func (c *Checkpoint) readBack(stored File, in Incoming) error {
	n, err := appendedLines(linesOf(stored, c.At, endOfFile), linesOf(in.Content, c.Done, in.Size))
	if err == nil && c.Done+n < in.Size {
		err = errors.New("its lines did not read back")
	}
	return err
}

// openToAppend takes a conflict name if the first is not a file that can be written.
func (m *Merger) openToAppend(first string, in Incoming) (f File, name string, err error) {
	for n := 0; ; n++ {
		name = conflictName(first, n)
		info, statErr := m.target.Stat(name)
		if statErr == nil && info.Type() != unix.S_IFREG {
			continue
		}
		f, err = m.target.Open(name, os.O_RDWR|os.O_CREATE|os.O_APPEND)
		if statErr == nil && errors.Is(err, fs.ErrPermission) {
			continue
		}
		if statErr != nil && err == nil {
			_ = m.target.SetAttr(name, files.Change{Mode: new(in.Mode | 0o600)}) // else it stays private
		}
		m.syncLater(name)
		return f, name, err
	}
}

// skipStored moves c.Done past the lines that the stored transcript has already.
func (c *Checkpoint) skipStored(stored io.ReaderAt, size int64, in Incoming) (err error) {
	var n int64
	if c.Appending {
		n, err = appendedLines(linesOf(stored, c.At, size), linesOf(in.Content, c.Done, in.Size))
	} else if c.Done == 0 {
		n, err = copiedLines(linesOf(stored, 0, size), linesOf(in.Content, 0, in.Size))
	}
	c.Done += n
	return err
}

// lineReader returns the next line with its LF, if it has one, and nothing at the end.
type lineReader func() ([]byte, error)

func buffered(file io.ReaderAt, from, to int64) *bufio.Reader {
	return bufio.NewReaderSize(io.NewSectionReader(file, from, max(0, to-from)), 64<<10)
}

func linesOf(file io.ReaderAt, from, to int64) lineReader {
	r := buffered(file, from, to)
	return func() ([]byte, error) {
		line, err := r.ReadBytes('\n')
		if errors.Is(err, io.EOF) {
			err = nil
		}
		return line, err
	}
}

// appendedLines returns how many bytes of an interrupted append are in stored.
// An agent's own lines may lie before and between them, and the last may be cut.
func appendedLines(stored, appended lineReader) (n int64, err error) {
	want, err := appended()
	for err == nil && len(want) > 0 {
		var have []byte
		if have, err = stored(); len(have) == 0 {
			break
		}
		if common := min(len(have), len(want)); err == nil && bytes.Equal(have[:common], want[:common]) {
			n += int64(common)
			want, err = appended()
		}
	}
	return n, err
}

// copiedLines returns the length of the lines with which both files start, if
// that shows the second to be a copy of the whole transcript, as from a backup,
// and not only its new lines. One line, however often, shows nothing: agents
// repeat their settings.
func copiedLines(stored, arrived lineReader) (n int64, err error) {
	var first []byte
	for varied := false; ; {
		have, err := stored()
		if err != nil && !errors.Is(err, unix.EIO) { // damage must not keep new lines out
			return 0, err
		}
		got, err := arrived()
		if err != nil || len(got) == 0 || !bytes.Equal(have, got) {
			if !varied {
				n = 0
			}
			return n, err
		}
		if first == nil {
			first = got
		}
		n, varied = n+int64(len(got)), varied || !bytes.Equal(first, got)
	}
}

// appendTail appends in from an offset on. If the daemon died in the middle of a
// line, and the agent went on with a new one, that must not become part of the old.
func appendTail(f File, size int64, in Incoming, from int64) error {
	if from == 0 && !startsLine(f, size) {
		if line, _ := linesOf(in.Content, 0, in.Size)(); bytes.HasPrefix(line, []byte("{")) && json.Valid(line) {
			if _, err := f.Append([]byte{'\n'}); err != nil {
				return err
			}
		}
	}
	return appendLines(f, in.Content, from, in.Size)
}

// WholeLines returns the offset after the last LF between from and to, or from.
func WholeLines(file io.ReaderAt, from, to int64) int64 {
	buf := make([]byte, 64<<10)
	for end := to; end > from; end -= int64(len(buf)) {
		start := max(from, end-int64(len(buf)))
		n, _ := file.ReadAt(buf[:end-start], start)
		if i := bytes.LastIndexByte(buf[:n], '\n'); i >= 0 {
			return start + int64(i) + 1
		}
	}
	return min(from, to)
}
