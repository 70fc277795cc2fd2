package fs

import (
	"errors"
	"path/filepath"
	"runtime"
	"sync"
	"sync/atomic"
	"time"
	"unsafe"

	"github.com/hanwen/go-fuse/v2/fuse"
	"golang.org/x/sys/unix"

	"agentfs/fs/nodes"
)

// Most of a request's time goes to waking a sleeping processor, once for the
// daemon and once for the caller. go-fuse's own loop adds more wake-ups, since it
// hands each request to another thread. So go-fuse decodes and answers, and this
// loop does the waiting: one worker takes request after request, does not sleep
// between those that come close together, and more workers start only when needed.

const (
	// headerRoom holds the fixed part of any request or reply.
	headerRoom = 4096
	// maxQueueTime is how long a request may wait for a busy worker before another starts.
	maxQueueTime = time.Millisecond
)

// buffers is large enough to start at a page boundary.
type buffers struct {
	request, reply [2*headerRoom + maxRequest]byte
}

// aligned returns the buffers so that the data of a WRITE, and of the reply to a READ, also
// start at a page boundary. The kernel copies much faster then.
func (b *buffers) aligned() (request, reply []byte) {
	return b.request[headerRoom-unsafe.Sizeof(fuse.WriteIn{}):], b.reply[headerRoom-unsafe.Sizeof(fuse.OutHeader{}):]
}

var spareBuffers = sync.Pool{New: func() any { return new(buffers) }}

type loop struct {
	fd       int // does not block
	protocol *fuse.ProtocolServer
	root     *nodes.Root
	running  sync.WaitGroup

	// One worker at a time waits for the next request. It owns spin.
	waiting atomic.Bool
	spin    spinner
	// caughtUp is set whenever a worker has found no request, and cleared by addWorkers.
	caughtUp atomic.Bool
	// asleep is set while that worker sleeps. addWorkers then waits for woken.
	asleep atomic.Bool
	woken  chan struct{}
	ended  atomic.Bool
}

// startServer mounts, runs prepare while requests wait, and then serves them.
// wait returns when the kernel has closed the connection.
func startServer(info Info, raw fuse.RawFileSystem, opts *fuse.MountOptions, kernel *notifier, root *nodes.Root, prepare func()) (wait func(), err error) {
	mountpoint := info.Mountpoint
	fd, err := mountDevice(mountpoint, opts, info.ReadOnly)
	if err != nil {
		return nil, err
	}
	l := &loop{fd: fd, root: root, woken: make(chan struct{}, 1)}
	kernel.fd = fd
	// Not on a worker, since the kernel may wait for a request to be answered.
	prune := func(ids []uint64) { l.running.Go(func() { kernel.prune(ids) }) }
	l.protocol = fuse.NewProtocolServer(nodes.Prune(raw, prune), opts)
	l.spin.enabled = runtime.GOMAXPROCS(0) > 1
	if err = unix.SetNonblock(fd, true); err != nil {
		_ = unix.Close(fd)
		return nil, errors.Join(err, unmount(mountpoint, true))
	}
	prepare()
	l.running.Go(l.work)
	l.running.Go(l.addWorkers)
	wait = sync.OnceFunc(func() {
		l.running.Wait()
		_ = unix.Close(fd)
	})
	if err := refusePolling(mountpoint); err != nil {
		err = errors.Join(err, unmount(mountpoint, true))
		go wait()
		return nil, err
	}
	return wait, nil
}

// refusePolling has the kernel learn that POLL is not served. A Go program that
// opens a file in its own mount would otherwise ask from inside the runtime, and
// could deadlock. go-fuse answers for this file name in any mount.
func refusePolling(mountpoint string) error {
	fd, err := unix.Open(filepath.Join(mountpoint, ".go-fuse-epoll-hack"), unix.O_RDONLY|unix.O_CLOEXEC, 0)
	if err != nil {
		return err
	}
	_, _ = unix.Poll([]unix.PollFd{{Fd: int32(fd), Events: unix.POLLIN}}, 0)
	return unix.Close(fd)
}

// work serves requests until there is none and another worker waits for the next.
func (l *loop) work() {
	b := spareBuffers.Get().(*buffers)
	defer spareBuffers.Put(b)
	request, reply := b.aligned()
	in, out := make([][]byte, 1), [][]byte{reply}
	for {
		n, err := unix.Read(l.fd, request)
		if errors.Is(err, unix.EAGAIN) {
			l.caughtUp.Store(true)
			if !l.waiting.CompareAndSwap(false, true) {
				return
			}
			n, err = l.await(request)
			l.waiting.Store(false)
		}
		switch {
		case err == nil:
			in[0] = request[:n]
			l.answer(in, out)
		case !errors.Is(err, unix.EINTR) && !errors.Is(err, unix.ENOENT):
			l.end(err)
			return
		}
	}
}

func (l *loop) answer(in, out [][]byte) {
	n, status := l.protocol.HandleRequest(in, out)
	if !status.Ok() || n == 0 { // go-fuse has logged the one, and the other takes no reply
		return
	}
	// The kernel may have given up on the request, or on the mount.
	if _, err := unix.Write(l.fd, out[0][:n]); err != nil && !errors.Is(err, unix.ENOENT) && !errors.Is(err, unix.ENODEV) {
		l.root.Log().Warn("cannot answer the kernel", "cause", err)
	}
}

// await reads the next request.
func (l *loop) await(buf []byte) (n int, err error) {
	arrived := func() bool {
		n, err = unix.Read(l.fd, buf)
		return !errors.Is(err, unix.EAGAIN)
	}
	if l.spin.until(arrived) {
		return n, err
	}
	l.asleep.Store(true)
	for l.poll(-1); !arrived(); l.poll(-1) {
	}
	l.asleep.Store(false)
	l.signalWoken()
	return n, err
}

// poll reports whether there is something to read within so many milliseconds.
func (l *loop) poll(timeout int) bool {
	n, _ := unix.Poll([]unix.PollFd{{Fd: int32(l.fd), Events: unix.POLLIN}}, timeout)
	return n > 0
}

func (l *loop) signalWoken() {
	select {
	case l.woken <- struct{}{}:
	default:
	}
}

func (l *loop) end(cause error) {
	if !l.ended.Swap(true) && !errors.Is(cause, unix.ENODEV) {
		l.root.Log().Error("cannot read the kernel's requests", "cause", cause)
	}
	l.signalWoken()
}

// addWorkers starts workers for requests that find all others busy. It sleeps while
// the mount is idle.
func (l *loop) addWorkers() {
	for !l.ended.Load() {
		if l.asleep.Load() {
			<-l.woken
		}
		time.Sleep(maxQueueTime)
		if !l.caughtUp.Swap(false) && !l.waiting.Load() && l.poll(0) {
			l.running.Go(l.work)
		}
	}
}
