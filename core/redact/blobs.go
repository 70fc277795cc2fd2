package redact

import (
	"bytes"
	"encoding/base64"
	"errors"
	"io/fs"
	"path"
	"strings"

	"agentfs/core/blobstore"
	"agentfs/core/files"
	"agentfs/core/internal/b64"
	"agentfs/core/store"
)

// A blob is named by its content, so it cannot be edited. A redacted copy is stored beside
// it, the transcripts are made to refer to that, and the old blob is removed last.

// blobName returns the hash that a file in a directory of blobs is named by. oh-my-pi adds
// names with an extension, and the trash has links of its own.
func (f file) blobName() (h blobstore.Hash, ok bool) {
	switch dir := path.Dir(f.path); {
	case f.mayBeJournal():
	case dir == "blobs", dir == ".agentfs/files-blobs", path.Base(dir) == ".blobs":
		digits, _, _ := strings.Cut(path.Base(f.name), ".")
		return blobstore.ParseHash(digits)
	}
	return h, false
}

// findBlobs fills x.blobs, and returns the files of its keys. A blob that does not match its
// name is left to be edited like any other file.
func (x *redactor) findBlobs() (found []file, _ error) {
	err := x.walk(func(f file, stamp store.Stamp) {
		hash, isBlob := f.blobName()
		if !isBlob {
			return
		}
		data, err := f.dir.ReadFile(f.name)
		if err != nil {
			return // the next walk reports it
		}
		redacted, count := x.secret.redactBlob(data)
		x.clean[stamp] = count == 0
		if count > 0 && blobstore.Sum(data) == hash {
			x.blobs[hash] = blobstore.Sum(redacted)
			x.note(f, count, nil)
			found = append(found, f)
		}
	})
	return found, err
}

// redactBlob looks both at a blob's bytes and at the base64 that a transcript shows for it,
// since a long token is stored as a blob too.
func (s *Secret) redactBlob(data []byte) (redacted []byte, count int) {
	edits := s.editsIn(data, 0)
	redacted = applied(data, edits)
	text := make([]byte, b64.EncodedLen(int64(len(data))))
	b64.Encode(text, redacted)
	textEdits := s.editsIn(text, 0)
	if len(text) >= b64.MinLength && strings.Contains(s.text, string(text)) { // it is a part of the secret
		textEdits = []files.Edit{{New: bytes.Repeat([]byte{Filler}, len(text))}}
	}
	if len(textEdits) > 0 {
		unpadded := applied(text, textEdits)[:base64.RawStdEncoding.EncodedLen(len(data))]
		redacted, _ = base64.RawStdEncoding.AppendDecode(nil, unpadded) // Filler is base64
	}
	return redacted, len(edits) + len(textEdits)
}

func applied(data []byte, edits []files.Edit) []byte {
	if len(edits) > 0 {
		data = bytes.Clone(data)
	}
	files.ApplyEdits(data, 0, edits)
	return data
}

func (x *redactor) storeRedactedBlobs(old []file) error {
	for _, f := range old {
		data, err := f.dir.ReadFile(f.name)
		if err != nil {
			return err
		}
		redacted, _ := x.secret.redactBlob(data)
		hash, _ := f.blobName()
		name := strings.Replace(f.name, hash.String(), x.blobs[hash].String(), 1)
		if err := f.dir.WriteFile(name, redacted, store.Replace); err != nil {
			return err
		}
	}
	return nil
}

// removeBlobs keeps the old blobs while a file that could not be changed may refer to them.
func (x *redactor) removeBlobs(old []file) error {
	if len(old) > 0 && x.incomplete {
		return errors.New("the blobs that have the text are kept until every file can be changed")
	}
	for _, f := range old {
		if err := f.dir.Remove(f.name); err != nil && !errors.Is(err, fs.ErrNotExist) {
			return err
		}
		if err := f.dir.Sync(path.Dir(f.name)); err != nil {
			return err
		}
	}
	return nil
}

// editsIn returns the edits that take the secret out of a window of text, and make its
// references lead to the redacted blobs.
func (x *redactor) editsIn(window []byte, from int) []files.Edit {
	edits := x.secret.editsIn(window, from)
	for old, redacted := range x.blobs {
		reference := []byte(old.Reference())
		for at := from; ; at += len(reference) {
			i := bytes.Index(window[at:], reference)
			if i < 0 {
				break
			}
			at += i
			edits = append(edits, files.Edit{Off: int64(at), Old: reference, New: []byte(redacted.Reference())})
		}
	}
	return edits
}
