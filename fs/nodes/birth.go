package nodes

import (
	"time"

	"github.com/hanwen/go-fuse/v2/fuse"
)

// earliest stands in for a birth time that is not known: the file is at least that old.
func earliest(attr *fuse.Attr) time.Time {
	if attr.ModTime().Before(attr.ChangeTime()) && attr.Mtime > 0 {
		return attr.ModTime()
	}
	return attr.ChangeTime()
}
