package journal

import (
	"bytes"
	"errors"
	"io"
	"syscall"

	"agentfs/core/store"
)

// A stored file's kind is told from its first bytes. An ordinary file whose
// content would pass for a journal, whole or damaged, is put into a verbatim one.

// StartSize is how many bytes tell the kind.
const StartSize = sector

// Named reports whether a file has the name and the stored mode of a transcript.
// It is asked only about a file that starts with zeros. Nil means that it has not.
type Named func() bool

// ErrOrdinary is what Refresh and Peek return for a file that is no journal.
var ErrOrdinary = errors.New("not in the stored form")

// repairAdvice ends the errors for damage that hides lines. No error for damage names the
// file: only the caller knows the name that the user has for it.
const repairAdvice = "; 'agentfs fsck --repair' recovers what it can"

// ErrStartLost says that a journal's header is beyond correction. It matches EIO.
var ErrStartLost = store.Errorf(syscall.EIO, "its header is damaged"+repairAdvice)

// PassesFor reports whether a file with these first bytes is taken for a journal.
func PassesFor(start []byte, named Named) bool {
	return bytes.HasPrefix(start, []byte(Magic)) ||
		len(start) >= int(firstRecord) && new(header).decode(start[headerAt:firstRecord]) ||
		wiped(start) && named != nil && named()
}

// wiped reports whether the first sector, or all of a shorter file, is zeros.
func wiped(start []byte) bool {
	return len(start) >= int(emptySize) && len(bytes.TrimLeft(start, "\x00")) == 0
}

// ReadStart returns the bytes that tell a file's kind.
func ReadStart(f io.ReaderAt) ([]byte, error) {
	start := make([]byte, StartSize)
	n, err := f.ReadAt(start, 0)
	if errors.Is(err, io.EOF) {
		err = nil
	}
	return start[:n], err
}

// Is reports whether f is a journal.
func Is(f io.ReaderAt, named Named) (bool, error) {
	start, err := ReadStart(f)
	return PassesFor(start, named), err
}

// HasRecords reports whether a file that does not start as a journal has records
// all the same, and either a transcript's name or zeros for a start. An ordinary
// file may look so too, so it is no reason to read one differently.
func HasRecords(f *store.File, size int64, transcriptName bool) bool {
	if start, err := ReadStart(f); err != nil || !transcriptName && !wiped(start) {
		return false
	}
	const searched = 16 << 20 // at either end: a compressed file has its records last
	j := Journal{saltLost: true, stored: size}
	for _, from := range []int64{0, max(0, size-searched)} {
		if _, found, _ := j.findRecord(f, from, from+searched); found {
			return true
		}
	}
	return false
}

func readHeader(f *store.File, named Named) (h header, corrected bool, err error) {
	var buf [firstRecord]byte
	if _, err := f.ReadAt(buf[:], 0); err != nil && !errors.Is(err, io.EOF) {
		return h, false, err
	}
	rest, marked := bytes.CutPrefix(buf[:], []byte(Magic))
	if line := buf[headerAt:]; h.decode(line) {
		digit, _ := h.version()
		return h, !marked || rest[0] != digit || rest[1] != '\n', nil
	} else if marked && rest[0] > '3' && rest[0] <= '9' && rest[1] == '\n' {
		return h, false, store.Errorf(syscall.EIO, "it is stored in version %q of the format, and this agentfs reads versions 1 to 3", rest[:1])
	} else if marked && correct(line, h.decode) {
		return h, true, nil
	}
	if !marked && buf[0] == 0 {
		marked, err = Is(f, named)
	}
	if err != nil {
		return h, false, err
	} else if marked {
		return h, false, ErrStartLost
	}
	return h, false, ErrOrdinary
}
