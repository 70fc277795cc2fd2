package files

import (
	"cmp"
	"context"
	"errors"
	"maps"
	"os"
	"slices"
	"syscall"

	"golang.org/x/sys/unix"

	"agentfs/core/blobstore"
	"agentfs/core/files/internal/journal"
	"agentfs/core/store"
	"agentfs/core/transcript"
)

// fileTranscript is a regular file as a transcript.Source and a transcript.Stored.
type fileTranscript struct{ node *Node }

// Transcript returns the regular file that has the name now. It may be an
// ordinary file, which names no blobs.
func (t *Tree) Transcript(ctx context.Context, name string) (transcript.Source, error) {
	n, err := t.Find(ctx, name)
	if err != nil {
		return nil, err
	} else if n.kind != unix.S_IFREG {
		return nil, store.Errorf(syscall.EINVAL, "%s is not a regular file", name)
	}
	return fileTranscript{n}, nil
}

func (t fileTranscript) ID(context.Context) (string, error) { return t.node.id, nil }

func (t fileTranscript) Describe(ctx context.Context) (store.Stamp, error) {
	f, err := t.node.openNamed(ctx, os.O_RDONLY)
	if err != nil {
		return store.Stamp{}, err
	}
	defer f.Close()
	i, err := f.Stat(ctx)
	return store.Stamp{
		Inode: i.Inode, Size: i.Size, Modified: i.Mtime.UnixNano(), Changed: i.Ctime.UnixNano(), Mode: i.Mode, Links: i.Links,
	}, err
}

func (t fileTranscript) OpenReader(ctx context.Context) (transcript.Reader, error) {
	f, err := t.node.openNamed(ctx, os.O_RDONLY)
	if err == nil {
		f, err = f.admit(ctx)
	}
	if err != nil {
		return nil, err
	}
	return f, nil
}

// inspect runs do under the shared content lock. An ordinary file is given a
// journal that only reads.
func (t fileTranscript) inspect(ctx context.Context, do func(*File, *journal.Journal) error) error {
	f, err := t.node.openNamed(ctx, os.O_RDONLY)
	if err != nil {
		return err
	}
	defer f.Close()
	return f.with(ctx, store.Shared, func(j *journal.Journal) (err error) {
		if j, err = f.orOrdinary(j); err != nil {
			return err
		}
		return do(f, j)
	})
}

func (f *File) orOrdinary(j *journal.Journal) (*journal.Journal, error) {
	if j != nil {
		return j, nil
	}
	stamp, err := f.stored.Stamp()
	if in := f.inode; in.ordinary == nil || stamp != in.ordinaryStamp {
		in.ordinary, in.ordinaryStamp = journal.Ordinary(stamp.Size), stamp.IfSettled()
	}
	return f.inode.ordinary, err
}

func (t fileTranscript) Version(ctx context.Context) (v transcript.Version, err error) {
	err = t.inspect(ctx, func(f *File, j *journal.Journal) error {
		v, err = j.Version(f.stored, &f.reader)
		return err
	})
	return v, err
}

func (t fileTranscript) OnlyGrew(ctx context.Context, since transcript.Version) (grew bool, err error) {
	err = t.inspect(ctx, func(f *File, j *journal.Journal) error {
		grew, err = j.KeepsLines(f.stored, &f.reader, since)
		return err
	})
	return grew, err
}

// examine is inspect for maintenance, which must not take a journal whose start
// is lost for an ordinary file.
func (t fileTranscript) examine(ctx context.Context, do func(*File, *journal.Journal) error) error {
	return t.inspect(ctx, func(f *File, j *journal.Journal) error {
		if j == f.inode.ordinary && hasLostItsStart(f.stored, f.node.Path()) {
			return journal.ErrStartLost
		}
		return do(f, j)
	})
}

func (t fileTranscript) Blobs(ctx context.Context) (blobs map[blobstore.Hash]int64, err error) {
	err = t.examine(ctx, func(_ *File, j *journal.Journal) error {
		blobs = j.Blobs()
		return j.Damage()
	})
	return blobs, err
}

func (t fileTranscript) Check(ctx context.Context, lacks func(blobstore.Hash) string) (faults []transcript.Fault, err error) {
	var blobs map[blobstore.Hash]int64
	err = t.examine(ctx, func(f *File, known *journal.Journal) error {
		if known == f.inode.ordinary {
			return nil
		}
		var j journal.Journal // what is known may be from before the damage
		if err := j.Refresh(f.stored, f.named); err != nil {
			return err
		}
		if blobs = j.Blobs(); j.Torn() {
			faults = append(faults, transcript.Fault{Kind: transcript.CutShort, Detail: "its last write did not reach the disk whole; the rest reads well"})
		}
		return cmp.Or(j.Damage(), j.Verify(f.stored), j.Corrected())
	})
	if errors.Is(err, syscall.EIO) {
		faults, err = append(faults, transcript.Fault{Kind: transcript.DamagedFile, Detail: err.Error()}), nil
	}
	for _, h := range slices.SortedFunc(maps.Keys(blobs), func(a, b blobstore.Hash) int { return slices.Compare(a[:], b[:]) }) {
		if problem := lacks(h); problem != "" {
			faults = append(faults, transcript.Fault{Kind: transcript.MissingBlob, Detail: problem})
		}
	}
	return faults, err
}
