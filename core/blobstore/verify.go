package blobstore

import (
	"bytes"
	"crypto/sha256"
	"encoding/binary"
	"hash/crc32"
	"io"
	"math"
	"syscall"

	"golang.org/x/sys/unix"

	"agentfs/core/store"
)

// ErrDamaged says that a blob's bytes do not match its name. It matches EIO.
var ErrDamaged = store.Errorf(syscall.EIO, "the blob's bytes do not match its name")

// checkedBlobs is how many verdicts are remembered.
const checkedBlobs = 1 << 14

// verdict is the result of checking a blob whose file had the stamp.
type verdict struct {
	stamp  store.Stamp
	intact bool
}

// Open opens a blob for reading. It fails with ErrDamaged if that is not intact.
func (s *Store) Open(h Hash) (*store.File, error) {
	f, err := s.openUnchecked(h)
	if err != nil {
		return nil, err
	}
	if err := s.check(f, h); err != nil {
		_ = f.Close()
		return nil, err
	}
	return f, nil
}

func (s *Store) check(f *store.File, h Hash) error {
	stamp, err := f.Stamp()
	if err != nil {
		return err
	}
	last, known := s.verdicts.Get(h)
	now := last
	if !known || last.stamp != stamp {
		now = verdict{stamp: stamp.IfSettled(), intact: matchesRecordedCRC(f, h)}
		if !now.intact {
			if now.intact, err = matchesName(f, h); err != nil {
				return err
			}
		}
		s.verdicts.Add(h, now)
	}
	if now.intact {
		return nil
	}
	if !known || last.intact {
		s.changes.Add(1)
		s.store.Log().Warn("a blob's bytes do not match its name; run 'agentfs fsck --repair'", "blob", h)
	}
	return ErrDamaged
}

// KnownDamaged reports whether Open has found the blob damaged, and it still is. It reads
// no other blob.
func (s *Store) KnownDamaged(h Hash) bool {
	if last, known := s.verdicts.Peek(h); !known || last.intact {
		return false
	}
	f, err := s.Open(h)
	if err == nil {
		_ = f.Close()
	}
	return err != nil
}

// Verify hashes a blob, whatever is known of it, and reports whether it matches its name.
func (s *Store) Verify(h Hash) (bool, error) {
	f, err := s.openUnchecked(h)
	if err != nil {
		return false, err
	}
	defer f.Close()
	return matchesName(f, h)
}

func matchesName(f *store.File, h Hash) (bool, error) {
	sum, err := sumOf(f)
	return err == nil && sum == h, err
}

func sumOf(f *store.File) (Hash, error) {
	digest := sha256.New()
	err := copyAll(digest, f)
	return Hash(digest.Sum(nil)), err
}

// copyAll leaves the file's position alone.
func copyAll(w io.Writer, f *store.File) error {
	chunk := chunks.Get().(*[compareChunk]byte)
	defer chunks.Put(chunk)
	_, err := io.CopyBuffer(w, io.NewSectionReader(f, 0, math.MaxInt64), chunk[:])
	return err
}

// SHA-256 would double the time of a first read. So Put records a CRC of the content in an
// extended attribute, and a blob that still has that CRC is not hashed. The attribute is
// only a shortcut: where it is absent or differs, the hash decides.
const crcAttribute = "user.agentfs.crc32c"

var castagnoli = crc32.MakeTable(crc32.Castagnoli)

// crcRecord includes the start of the hash, so that it does not vouch for a copy under
// another blob's name.
func crcRecord(h Hash, crc uint32) []byte { return binary.BigEndian.AppendUint32(h[:8:8], crc) }

func recordCRC(f *store.File, h Hash, crc uint32) {
	_ = unix.Fsetxattr(int(f.Fd()), crcAttribute, crcRecord(h, crc), 0)
}

func matchesRecordedCRC(f *store.File, h Hash) bool {
	recorded := make([]byte, 16)
	n, err := unix.Fgetxattr(int(f.Fd()), crcAttribute, recorded)
	if err != nil {
		return false
	}
	digest := crc32.New(castagnoli)
	return copyAll(digest, f) == nil && bytes.Equal(recorded[:n], crcRecord(h, digest.Sum32()))
}
