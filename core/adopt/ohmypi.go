package adopt

import (
	"context"
	"os"
	"path"
	"path/filepath"
	"slices"
	"strings"

	"agentfs/core/adopt/internal/merge"
	"agentfs/core/agents"
	"agentfs/core/blobstore"
	"agentfs/core/sessions"
	"agentfs/core/store"
)

// oh-my-pi's home has the layout of a store. So its sessions and artifacts are merged
// into the store's own sessions/, as they are, and the blobs that they refer to are
// copied to blobs/.

func isOhMyPi(e agents.RegistryEntry) bool { return e.Agent == agents.OhMyPi.Name }

// isInStore reports whether one of oh-my-pi's directories is the store's own.
func isInStore(dir Dir, storeDir string) bool {
	return slices.ContainsFunc(agents.OhMyPi.Dirs, func(own string) bool {
		return store.Within(store.RealPath(dir.Path), store.RealPath(filepath.Join(storeDir, own)))
	})
}

// withoutProject returns the part of a path in sessions/ that starts with the session's time
// and id. A move to another project keeps that, and rewrites the header.
func withoutProject(name string) string {
	if project, rest, found := strings.Cut(name, "/"); found && strings.HasPrefix(project, "-") {
		return rest
	}
	return name
}

// sessionsTree is the store's sessions/ as the target of a merge.
type sessionsTree struct {
	*merge.Plain
	catalog *sessions.Catalog
}

// Rename moves a file that it replaces to the trash, and removes an artifact directory
// that it empties.
func (t sessionsTree) Rename(ctx context.Context, from, to string, mode store.RenameMode) error {
	rename := func() error { return t.Plain.Rename(ctx, from, to, mode) }
	if mode == store.Replace {
		return t.catalog.Supersede(ctx, to, rename)
	}
	err := rename()
	for dir := path.Dir(from); strings.Contains(dir, "/"); dir = path.Dir(dir) {
		_ = t.Remove(dir) // fails unless it is empty
	}
	return err
}

// importBlobs stores the blobs that some transcripts refer to, and returns their size.
// It comes before the merge, so that no stored line lacks its image.
func (s openStore) importBlobs(e agents.RegistryEntry, src merge.Tree, transcripts []*merge.Item, opts ImportOptions) (copied int64, _ error) {
	var stored []blobstore.Hash
	for hash := range referencedBlobs(src, transcripts) {
		file := filepath.Join(e.Home, "blobs", hash.String())
		info, err := s.Blobs.Stat(hash)
		if err == nil && info.Size() > 0 && !opts.Again || !exists(file) { // oh-my-pi, too, shows a lost blob as its reference
			continue
		}
		data, err := os.ReadFile(file)
		if err != nil {
			return copied, err
		}
		if blobstore.Sum(data) != hash {
			opts.Warn("left out " + file + ": its content does not match its name")
			continue
		}
		if _, err := s.Blobs.Put(data); err != nil {
			return copied, err
		}
		stored = append(stored, hash)
		copied += int64(len(data))
	}
	return copied, s.Blobs.Sync(stored)
}

// referencedBlobs passes over a file that it cannot read, which the merge then reports.
func referencedBlobs(src merge.Tree, items []*merge.Item) map[blobstore.Hash]bool {
	found := map[blobstore.Hash]bool{}
	for _, it := range items {
		if !merge.IsLines(it.Name()) || it.ContentSize() == 0 {
			continue
		}
		f, err := src.Open(it.Name(), os.O_RDONLY)
		if err != nil {
			continue
		}
		hashes, _ := sessions.BlobsIn(f, 0, it.Size)
		_ = f.Close()
		for _, hash := range hashes {
			found[hash] = true
		}
	}
	return found
}
