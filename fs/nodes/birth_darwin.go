package nodes

import "github.com/hanwen/go-fuse/v2/fuse"

// setBirth completes attributes that have their other times. macOS takes the birth
// time with every stat, so it is not worth another look at the disk.
func setBirth(attr *fuse.Attr) {
	if attr.Crtime_ == 0 {
		born := earliest(attr)
		attr.Crtime_, attr.Crtimensec_ = uint64(born.Unix()), uint32(born.Nanosecond())
	}
}
