package nodes

import (
	"context"
	"errors"
	"sync"
	"sync/atomic"
	"syscall"
	"time"

	gofs "github.com/hanwen/go-fuse/v2/fs"
	"github.com/hanwen/go-fuse/v2/fuse"

	"agentfs/core/files"
	"agentfs/core/store"
)

// The kernel may cache the name and the attributes of an idle file for leaseTime.
// An open never relies on that: if the file has changed since, it fails with ESTALE,
// and Linux looks the path up again and retries, once (do_filp_open in fs/namei.c).
// A rename or a removal counts as a change, because it moves the ctime. XNU does not
// retry, which is why the portable settings grant no lease.
const (
	leaseTime = 2 * store.RecheckAfter
	// leaseSlack allows for the kernel counting from when it gets the reply.
	leaseSlack = time.Second
)

// lease is the last state that the kernel was allowed to cache.
type lease struct {
	info    fileInfo
	expires time.Time
	revoked bool
}

// report must precede every reply that has the file's attributes. It returns how
// long the kernel may cache them and the name.
func (f *fileNode) report(ctx context.Context, info fileInfo) time.Duration {
	f.refreshPages(ctx, info)
	f.mu.Lock()
	defer f.mu.Unlock()
	if !f.isIdle(info) {
		return 0
	}
	f.lease = lease{info: info, expires: time.Now().Add(leaseTime + leaseSlack)}
	return leaseTime
}

// leasedOtherThan reports whether the kernel may have cached another state than info.
func (f *fileNode) leasedOtherThan(info fileInfo) bool {
	f.mu.Lock()
	defer f.mu.Unlock()
	return time.Now().Before(f.lease.expires) && f.lease.info != info
}

// expectWriter ends the file's idleness, and reports whether it is under a lease.
// A change cannot be undone, so the writer's path must then be looked up again.
func (f *fileNode) expectWriter() bool {
	f.mu.Lock()
	defer f.mu.Unlock()
	f.lastWriter = time.Now()
	return f.lastWriter.Before(f.lease.expires)
}

// revokeLease makes the kernel look the caller's path up again.
func (f *fileNode) revokeLease(ctx context.Context) syscall.Errno {
	f.mu.Lock()
	defer f.mu.Unlock()
	if !f.lease.revoked {
		f.lease.revoked = true
		_ = f.NotifyContent(-1, 0) // drops the attributes, and those in older replies still on their way
	}
	return f.tree.retries.ask(ctx)
}

// setattr answers a SETATTR with change, and then Getattr.
func (f *fileNode) setattr(ctx context.Context, fh gofs.FileHandle, in *fuse.SetAttrIn, out *fuse.AttrOut, change func() error) syscall.Errno {
	size, resizes := in.GetSize()
	// fchmod and futimens name no handle either, and are not retried.
	byPath := fh == nil && (resizes || f.findHandle(func(*openFile) bool { return true }) == nil)
	if isRetry := f.tree.retries.take(ctx); byPath && !isRetry && f.mayKeep() && f.expectWriter() {
		return f.revokeLease(ctx)
	}
	if resizes {
		defer f.beginResize(int64(size))()
	}
	if err := change(); err != nil {
		return f.errnoOrRetry(ctx, "setattr", err)
	}
	return f.Operations().(gofs.NodeGetattrer).Getattr(ctx, fh, out)
}

// errnoOrRetry is errno, but has the kernel retry if the file was removed or replaced
// after the lookup that found it.
func (f *fileNode) errnoOrRetry(ctx context.Context, op string, err error) syscall.Errno {
	if errors.Is(err, files.ErrRemoved) {
		return f.tree.retries.ask(ctx)
	}
	return f.errno(op, "", err)
}

// retries has the threads that got ESTALE. Their next request must not get it again.
type retries struct {
	threads sync.Map
	count   atomic.Int64
}

func (r *retries) ask(ctx context.Context) syscall.Errno {
	r.count.Add(1)
	r.exempt(ctx)
	return syscall.ESTALE
}

// exempt makes the caller's next request count as a retry.
func (r *retries) exempt(ctx context.Context) { r.threads.Store(callerOf(ctx), nil) }

// take reports whether the request is a retry. A lookup that fails calls it too,
// since that ends the retry.
func (r *retries) take(ctx context.Context) bool {
	_, found := r.threads.LoadAndDelete(callerOf(ctx))
	return found
}
