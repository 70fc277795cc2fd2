package blobstore

import (
	"context"
	"sync"
	"syscall"
	"time"

	"agentfs/core/store"
)

// Upload is a blob that arrives in pieces, from a writer that never says which
// piece is the last. It is safe for concurrent use.
type Upload struct {
	blobs   *Store
	want    *Hash
	content *store.File

	mu        sync.Mutex // guards the rest
	published bool       // the content has not changed since Publish
	hash      Hash
	// created is the stamp of the blob hash, if this upload made it.
	created *store.Stamp
}

// NewUpload starts an empty upload. If want is not nil, only content with that
// hash can be published.
func (s *Store) NewUpload(want *Hash) (*Upload, error) {
	content, err := s.store.Scratch()
	if err != nil {
		return nil, err
	}
	return &Upload{blobs: s, want: want, content: content}, nil
}

// WriteAt changes the content.
func (u *Upload) WriteAt(p []byte, off int64) (int, error) {
	u.mu.Lock()
	defer u.mu.Unlock()
	u.published = false
	return u.content.WriteAt(p, off)
}

// Truncate changes the content's size.
func (u *Upload) Truncate(size int64) error {
	u.mu.Lock()
	defer u.mu.Unlock()
	u.published = false
	return u.content.Truncate(size)
}

// ReadAt reads the content.
func (u *Upload) ReadAt(p []byte, off int64) (int, error) { return u.content.ReadAt(p, off) }

// Size returns the content's size.
func (u *Upload) Size() (int64, error) {
	stamp, err := u.content.Stamp()
	return stamp.Size, err
}

// Publish stores the content so far. The blob of an earlier Publish is taken
// back, unless it was there before or somebody else has stored it since.
func (u *Upload) Publish() (Hash, error) {
	u.mu.Lock()
	defer u.mu.Unlock()
	if u.published {
		return u.hash, nil
	}
	size, err := u.Size()
	if err != nil {
		return Hash{}, err
	}
	h, err := sumOf(u.content)
	if err != nil {
		return h, err
	}
	if u.want != nil && h != *u.want {
		return h, store.Errorf(syscall.EINVAL, "the content's SHA-256 is %s, not its name %s", h, *u.want)
	}
	if err := u.retract(); err != nil {
		return h, err
	}
	if err := u.install(h, size); err != nil {
		return h, err
	}
	u.hash, u.published = h, true
	return h, nil
}

func (u *Upload) install(h Hash, size int64) error {
	s := u.blobs
	unlockStore, err := s.store.LockShared(context.Background())
	if err != nil {
		return err
	}
	defer unlockStore()
	intact := func() bool {
		if ok, _ := s.Verify(h); !ok {
			return false
		}
		s.renew(h)
		return true
	}
	if intact() {
		return nil
	}
	temp, err := s.createTemp()
	if err != nil {
		return err
	}
	defer temp.Discard()
	if err := temp.CopyFrom(u.content, 0, size); err != nil {
		return err
	}
	// Dated from our own clock, which is finer than the disk's: any renew differs.
	if err := s.dir.Chtimes(temp.Name(), time.Time{}, time.Now().Add(-time.Microsecond)); err != nil {
		return err
	}
	stamp, err := temp.Stamp()
	if err != nil {
		return err
	}
	created, err := s.install(temp, h, intact)
	if created && u.want == nil {
		u.created = &stamp
	}
	return err
}

func (u *Upload) retract() error {
	if u.created == nil {
		return nil
	}
	s := u.blobs
	unlockStore, err := s.store.LockExclusive(context.Background())
	if err != nil {
		return err
	}
	defer unlockStore()
	made := *u.created
	u.created = nil
	if now, err := s.dir.Stamp(s.name(u.hash)); err == nil && now.Inode == made.Inode && now.Modified == made.Modified {
		return s.dir.Remove(s.name(u.hash))
	}
	return nil
}

// Close ends the upload. What was published last stays.
func (u *Upload) Close() error { return u.content.Close() }
