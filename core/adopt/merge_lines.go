package adopt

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
	"agentfs/core/internal/staging"
)

// lines appends the bytes of in from t.Done on to the stored transcript of its
// name, which it creates if need be. It saves t around the append, so that after a
// kill it can tell which lines have arrived.
func (m *merger) lines(ctx context.Context, in incoming, t *ticket, saveTicket func() error) error {
	if in.Size < t.Done { // its writer has started it again
		t.Done, t.Appending = 0, false
	}
	if in.Size == t.Done && t.Done > 0 {
		return nil
	}
	first, err := m.pathOf(in.name)
	if err != nil {
		return err
	}
	unlock, err := staging.Lock(ctx, m.st, "file "+first)
	if err != nil {
		return err
	}
	defer unlock()
	f, err := m.openToAppend(first, in)
	if err != nil {
		return err
	}
	defer f.Close()
	before, err := f.Stat(ctx)
	if err != nil {
		return err
	}
	if err := t.skipStored(f, before.Size, in); err != nil {
		return err
	}
	if t.Done < in.Size {
		if t.Appending { // what was found must be on the disk before the ticket says so
			if err := errors.Join(f.Fsync(ctx), m.sync()); err != nil {
				return err
			}
		}
		t.Appending, t.At = true, before.Size
		if err := saveTicket(); err != nil {
			return err
		}
		if err := appendTail(f, before.Size, in, t.Done); err != nil {
			return err
		}
		if err := readBack(ctx, f, in, t); err != nil {
			return err
		}
		// Agents resume the session with the latest time, which must not be the merge's.
		mtime := in.Mtime
		if before.Size > 0 && before.Mtime.After(mtime) {
			mtime = before.Mtime
		}
		if err := f.SetAttr(ctx, files.Change{Mtime: mtime}); err != nil {
			return err
		}
	}
	if err := errors.Join(f.Fsync(ctx), m.sync()); err != nil || t.Done == 0 && in.Size == 0 {
		return err
	}
	t.Done, t.Appending = in.Size, false
	return saveTicket()
}

// readBack checks that the lines which were just appended are in the stored transcript.
func readBack(ctx context.Context, f *files.File, in incoming, t *ticket) error {
	after, err := f.Stat(ctx)
	if err != nil {
		return err
	}
	n, err := appendedLines(linesOf(f, t.At, after.Size), linesOf(in.content, t.Done, in.Size))
	if err == nil && t.Done+n < in.Size {
		err = errors.New("its lines did not read back")
	}
	return err
}

// openToAppend takes a second name if the first is not a file that can be written.
func (m *merger) openToAppend(first string, in incoming) (*files.File, error) {
	for n := 0; ; n++ {
		name := secondName(first, n)
		info, statErr := m.tree.Stat(name)
		if statErr == nil && info.Type() != unix.S_IFREG {
			continue
		}
		f, err := m.tree.OpenFile(name, os.O_RDWR|os.O_CREATE, in.Mode|0o600)
		if statErr != nil || !errors.Is(err, fs.ErrPermission) {
			m.named(name)
			return f, err
		}
	}
}

// skipStored moves t.Done past the lines that the stored transcript has already.
func (t *ticket) skipStored(stored io.ReaderAt, size int64, in incoming) (err error) {
	var n int64
	if t.Appending {
		n, err = appendedLines(linesOf(stored, t.At, size), linesOf(in.content, t.Done, in.Size))
	} else if t.Done == 0 {
		n, err = copiedLines(linesOf(stored, 0, size), linesOf(in.content, 0, in.Size))
	}
	t.Done += n
	return err
}

// lineReader returns the next line with its LF, if it has one, and nothing at the end.
type lineReader func() ([]byte, error)

func linesOf(file io.ReaderAt, from, to int64) lineReader {
	r := bufio.NewReaderSize(io.NewSectionReader(file, from, max(0, to-from)), 64<<10)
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
func appendTail(f *files.File, size int64, in incoming, from int64) error {
	last := []byte{'\n'}
	if size > 0 && from == 0 {
		_, _ = f.ReadAt(last, size-1)
	}
	if last[0] != '\n' {
		if line, _ := linesOf(in.content, 0, in.Size)(); bytes.HasPrefix(line, []byte("{")) && json.Valid(line) {
			if _, err := f.Append([]byte{'\n'}); err != nil {
				return err
			}
		}
	}
	return appendLines(f, in.content, from, in.Size)
}

// wholeLines returns the offset after the last LF between from and to, or from.
func wholeLines(file io.ReaderAt, from, to int64) int64 {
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
