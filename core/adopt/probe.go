package adopt

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"

	"agentfs/core/internal/staging"
	"agentfs/core/store"
)

// probeMount tries on a live mount what agents do to their files. Kernels differ
// in where they put an append, and no history must depend on one that gets it wrong.
func probeMount(ctx context.Context, st *store.Store, mountpoint string) error {
	name, remove, err := staging.Create(ctx, st)
	if err != nil {
		return err
	}
	defer remove()
	for _, base := range []string{"probe.jsonl", "probe.txt"} {
		if err := probeFile(filepath.Join(mountpoint, "files", name, base)); err != nil {
			return fmt.Errorf("the mount on %s failed a test of appending and renaming, so nothing was adopted: %w", mountpoint, err)
		}
	}
	return nil
}

// probeFile appends as Codex does, through one descriptor, between appends as the
// others do, which open the file for each.
func probeFile(path string) error {
	const flags = os.O_RDWR | os.O_CREATE | os.O_APPEND
	kept, err := os.OpenFile(path, flags, 0o600)
	if err != nil {
		return err
	}
	defer kept.Close()
	var want string
	for n := range 8 {
		if n == 5 {
			moved := filepath.Join(filepath.Dir(path), "moved-"+filepath.Base(path))
			if err := os.Rename(path, moved); err != nil {
				return err
			}
			path = moved
		}
		line := fmt.Sprintf("{\"line\":%d}\n", n)
		want += line
		if n%3 != 2 {
			_, err = kept.WriteString(line)
		} else {
			var f *os.File
			if f, err = os.OpenFile(path, flags, 0o600); err == nil {
				_, err = f.WriteString(line)
				err = errors.Join(err, f.Close())
			}
		}
		if err != nil {
			return err
		}
		if n%4 != 3 { // a read tells the kernel the size, and would hide a stale one
			continue
		}
		if got, err := os.ReadFile(path); err != nil {
			return err
		} else if string(got) != want {
			return fmt.Errorf("it was given %q, and returned %q", want, got)
		}
	}
	return nil
}
