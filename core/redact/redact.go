// Package redact finds a secret everywhere in a store, and replaces it with filler of the
// same length.
//
//	secret, err := redact.ParseSecret(input)
//	findings, err := redact.Run(ctx, r, secret, true)
//
// It walks the stored files and not the conversations, so that it also meets the trash,
// quarantines, leftovers and files that agentfs does not know. Files are edited in place,
// which reaches their hard links and open descriptors. Each step leaves a whole store in
// which a second run finds what is left.
//
// It may import core/repo and the packages below that.
package redact

import (
	"bufio"
	"context"
	"errors"
	"io/fs"
	"maps"
	"os"
	"path"
	"slices"
	"strings"

	"agentfs/core/blobstore"
	"agentfs/core/files"
	"agentfs/core/repo"
	"agentfs/core/store"
)

// Finding is a file that has the secret, or that may have it.
type Finding struct {
	// Path is relative to the store, and has filler in the place of the secret.
	Path string
	// Count is how many times the file has the secret, or a blob that has it.
	Count int
	// Repaired says what was kept of a damaged transcript, which had to be repaired first.
	Repaired string
	// Err says why the file could not be searched or changed.
	Err error
}

// maxPasses ends a run beside a writer that keeps storing the secret.
const maxPasses = 5

var (
	errInName  = errors.New("its name or its link's target has the text: rename or remove it")
	errWritten = errors.New("the text is still being written to the store: stop the agent, and run redact again")
)

// file is a name in one of the store's directories.
type file struct {
	dir  *store.Dir
	name string
	path string // relative to the store
}

type redactor struct {
	ctx    context.Context
	store  *store.Store
	tree   *files.Tree
	secret *Secret
	apply  bool

	// blobs maps each blob that has the secret to its redacted copy.
	blobs map[blobstore.Hash]blobstore.Hash
	// clean has the files that need not be read again.
	clean    map[store.Stamp]bool
	findings map[string]*Finding
	// incomplete says that a file which may refer to a blob could not be changed.
	incomplete bool
	window     *bufio.Reader
}

// Run returns the files that have the secret, in the order of their paths. With apply it
// replaces the secret in them. It goes on after a file that fails.
func Run(ctx context.Context, r *repo.Repo, secret *Secret, apply bool) ([]Finding, error) {
	tree, err := r.Files()
	if err != nil {
		return nil, err
	}
	x := &redactor{
		ctx: ctx, store: r.Store, tree: tree, secret: secret, apply: apply, window: bufio.NewReaderSize(nil, 1<<20),
		blobs: map[blobstore.Hash]blobstore.Hash{}, clean: map[store.Stamp]bool{}, findings: map[string]*Finding{},
	}
	err = x.run()
	var findings []Finding
	for _, name := range slices.Sorted(maps.Keys(x.findings)) {
		findings = append(findings, *x.findings[name])
	}
	return findings, err
}

func (x *redactor) run() error {
	oldBlobs, err := x.findBlobs()
	if err != nil {
		return err
	}
	if x.apply && len(oldBlobs) > 0 {
		unlock, err := x.store.LockShared(x.ctx) // or gc could take the new blobs
		if err != nil {
			return err
		}
		defer unlock()
		if err := x.storeRedactedBlobs(oldBlobs); err != nil {
			return err
		}
	}
	// A rename can take a file from ahead of the walk to behind it. So the walk is
	// repeated until it changes nothing.
	for range maxPasses {
		changed, err := x.pass()
		if err != nil || !x.apply {
			return err
		}
		if !changed {
			return x.removeBlobs(oldBlobs)
		}
	}
	return errWritten
}

func (x *redactor) pass() (changed bool, err error) {
	err = x.walk(func(f file, stamp store.Stamp) {
		if hash, isBlob := f.blobName(); x.clean[stamp] || isBlob && x.blobs[hash] != (blobstore.Hash{}) {
			return
		}
		settled := stamp.Settled()
		count, err := x.redactFile(f)
		if errors.Is(err, files.ErrStale) || errors.Is(err, fs.ErrNotExist) {
			changed = true
			return
		}
		changed = changed || count > 0 && err == nil
		x.clean[stamp] = settled && count == 0 && err == nil
		x.note(f, count, err)
	})
	return changed, err
}

// walk visits each regular file of the store, and notes the names that have the secret.
func (x *redactor) walk(visit func(file, store.Stamp)) error {
	// Each of these may be a link to another disk.
	tops := map[string]*store.Dir{"blobs": x.store.Blobs(), "sessions": x.store.Sessions(), ".agentfs": x.store.State(), ".": x.store.Root()}
	for top, dir := range tops {
		err := dir.Walk(".", func(name string, kind fs.FileMode, err error) error {
			f := file{dir, name, path.Join(top, name)}
			if top == "." && tops[name] != nil && err == nil {
				return fs.SkipDir
			}
			target := ""
			if kind == fs.ModeSymlink {
				target, _ = os.Readlink(dir.Path(name))
			}
			if err != nil {
				x.note(f, 0, err)
			} else if stamp, err := dir.Stamp(name); err == nil && stamp.Regular() && f.path != ".agentfs/format.json" {
				visit(f, stamp)
			}
			if x.secret.forms.MatchString(path.Base(name) + "\x00" + target) {
				x.note(f, 0, errInName)
			}
			return x.ctx.Err()
		})
		if err != nil {
			return err
		}
	}
	return nil
}

func (x *redactor) note(f file, count int, err error) {
	if count == 0 && err == nil {
		return
	}
	found := x.finding(f)
	found.Count = max(found.Count, count)
	if err != nil {
		found.Err = errors.New(x.secret.Mask(err.Error()))
		x.incomplete = x.incomplete || !errors.Is(err, errInName) && !errors.Is(err, errDatabase)
	}
}

func (x *redactor) finding(f file) *Finding {
	if x.findings[f.path] == nil {
		x.findings[f.path] = &Finding{Path: x.secret.Mask(f.path)}
	}
	return x.findings[f.path]
}

// mayBeJournal reports whether the file is one of files/, wherever in the state directory
// it now is, and so may be in the stored form of a transcript.
func (f file) mayBeJournal() bool {
	parts := strings.Split(f.path, "/")
	return parts[0] == ".agentfs" && slices.ContainsFunc(parts, func(part string) bool {
		return part == "files" || part == "files-unlinked" || store.IsTemp(part)
	})
}
