package sessions

import (
	"context"
	"strings"

	"agentfs/core/store"
	"agentfs/core/trash"
)

// Supersede runs rename, which puts another file in the place of a name below
// sessions/. If that is a session or one of its artifacts, the old file goes to the trash.
func (c *Catalog) Supersede(ctx context.Context, name string, rename func() error) error {
	entries, err := c.List()
	if err != nil {
		return err
	}
	for _, e := range entries {
		if name == e.File() {
			return e.supersede(ctx, name, "", rename)
		}
		if artifact, ok := strings.CutPrefix(name, artifactDir(e.File())+"/"); ok {
			return e.supersede(ctx, name, artifact, rename)
		}
	}
	return rename()
}

func (s *Session) supersede(ctx context.Context, name, artifact string, rename func() error) error {
	c := s.catalog
	unlock, err := c.store.LockShared(ctx)
	if err != nil {
		return err
	}
	defer unlock()
	var old *store.File
	if strings.HasSuffix(name, fileSuffix) {
		if old, err = c.dir.Open(name); err != nil {
			return err
		}
		defer old.Close()
	}
	guard := trash.Guard{Lossless: true}
	defer guard.Commit()
	return c.dir.At(name, func(l *store.Location) error { return guard.Replace(c.store, s.item(artifact, old), l, rename) })
}
