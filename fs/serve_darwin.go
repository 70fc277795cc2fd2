package fs

import (
	"github.com/hanwen/go-fuse/v2/fuse"
)

// startServer mounts raw and serves it. wait returns when the kernel has let go.
func (Options) startServer(mountpoint string, raw fuse.RawFileSystem, opts *fuse.MountOptions) (wait func(), err error) {
	server, err := fuse.NewServer(raw, mountpoint, opts)
	if err != nil {
		return nil, err
	}
	go server.Serve()
	return server.Wait, server.WaitMount()
}
