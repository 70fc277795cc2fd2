package fs

import (
	"fmt"
	"log/slog"
	"os"
	"runtime"
	"runtime/debug"

	gofs "github.com/hanwen/go-fuse/v2/fs"
	"github.com/hanwen/go-fuse/v2/fuse"

	"agentfs/fs/nodes"
)

// maxRequest is the most that the kernel reads or writes at a time.
const maxRequest = 1 << 20

// Options adjust Mount. Only Store is required.
type Options struct {
	// Store is the store's directory.
	Store string
	// Session, if set, is the session whose outputs the top-level agent/ shows.
	Session string
	// ReadOnly refuses every change, and leaves the store as it is.
	ReadOnly bool
	// Portable keeps to the settings that macOS uses. It is always on there,
	// and on Linux also when the environment has AGENTFS_PORTABLE=1.
	Portable bool
	// Version is shown in .status.
	Version string
	// Log receives warnings and refusals. If nil, they reach only .status.
	Log *slog.Logger
	// Successor, if set, lets Restart replace this process.
	Successor Successor
}

// Successor starts the daemon that takes a mount over.
type Successor interface {
	// Start runs program with the options of this mount, and returns once it has mounted.
	Start(program string) error
}

func (o Options) withDefaults() Options {
	o.Portable = o.Portable || runtime.GOOS == "darwin" || os.Getenv("AGENTFS_PORTABLE") == "1"
	if o.Log == nil {
		o.Log = slog.New(slog.DiscardHandler)
	}
	return o
}

// fileSystem leaves the three timeouts nil: go-fuse would put them in place
// of the zero that a node gives for a name that changes on creation.
func (o Options) fileSystem(info Info, top gofs.InodeEmbedder, kernel *notifier, log *slog.Logger) (fuse.RawFileSystem, *fuse.MountOptions) {
	libraryLog := slog.NewLogLogger(log.Handler(), slog.LevelWarn)
	mount := fuse.MountOptions{
		Name:     "agentfs",
		FsName:   info.source(),
		MaxWrite: maxRequest,
		// Near this limit the kernel stops reading ahead and asks for single pages. With
		// many readers, each of those can cost the decoding of a whole frame.
		MaxBackground: 1024,
		// With xattrs, the kernel asks for one before every write.
		DisableXAttrs: true,
		// Replies come from memory, and go-fuse would prepare a pipe for each in vain.
		DisableSplice: true,
		// With the portable settings the kernel may keep no file's name or attributes.
		DisableReadDirPlus: o.Portable,
		Logger:             libraryLog,
		PanicHandler: func(cause any) fuse.Status {
			log.Error("panic in a request", slog.String("cause", fmt.Sprint(cause)), slog.String("stack", string(debug.Stack())))
			return fuse.EIO
		},
	}
	o.addPlatformOptions(&mount, info.Mountpoint)
	tree := gofs.Options{MountOptions: mount, NullPermissions: true, Logger: libraryLog, ServerCallbacks: kernel}
	if info.Adopted != "" { // to some programs the default, 0, marks a removed entry
		tree.RootStableAttr = &gofs.StableAttr{Ino: 1}
	}
	raw := nodes.MarkWriteback(gofs.NewNodeFS(top, &tree))
	if o.Portable {
		raw = nodes.MarkAppends(raw, maxRequest)
	}
	return raw, &mount
}
