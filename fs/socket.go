package fs

import (
	"encoding/gob"
	"errors"
	"fmt"
	"net"
	"os"
	"path/filepath"
	"sync"
	"syscall"
	"time"
)

// Commands reach a daemon through a socket, and not through its mount, because a
// wait on a socket can always be ended. A connection carries one request and one
// reply, in gob, which keeps paths that are not UTF-8. The two ends may be of
// different releases, so fields and operations may be added but never changed.

// ErrNoAnswer is returned for a mount whose process is stopped or stuck.
var ErrNoAnswer = errors.New("no answer")

// ErrNoSocket is returned for a live mount whose process takes no requests.
var ErrNoSocket = errors.New("its process takes no requests, as those of older releases do not: run `agentfs restart`")

// socketDir does not depend on the environment, which differs between a shell
// and a service, nor on the home directory, which machines may share.
func socketDir() (string, error) {
	dir := fmt.Sprintf("/tmp/agentfs-%d", os.Geteuid())
	if err := os.Mkdir(dir, 0o700); err != nil && !errors.Is(err, os.ErrExist) {
		return "", err
	}
	return dir, checkPrivate(dir)
}

func checkPrivate(dir string) error {
	info, err := os.Lstat(dir)
	if err == nil && (!info.IsDir() || info.Mode()&0o077 != 0 || int(info.Sys().(*syscall.Stat_t).Uid) != os.Geteuid()) {
		return fmt.Errorf("%s is not a directory that only this user can enter", dir)
	}
	return err
}

func socketPath(daemon string) (string, error) {
	dir, err := socketDir()
	return filepath.Join(dir, daemon+".sock"), err
}

// controlSocket is a daemon's end. A nil one does nothing.
type controlSocket struct {
	listener *net.UnixListener
	file     os.FileInfo
	replies  sync.RWMutex // read-locked from a request until its reply is sent
}

// listen replaces the socket of any earlier daemon. The caller holds lockMountpoint.
func listen(daemon string, answer func(request) reply) (*controlSocket, error) {
	path, err := socketPath(daemon)
	if err != nil {
		return nil, err
	}
	_ = os.Remove(path)
	c := new(controlSocket)
	if c.listener, err = net.ListenUnix("unix", &net.UnixAddr{Name: path}); err != nil {
		return nil, err
	}
	c.listener.SetUnlinkOnClose(false)
	c.file, _ = os.Lstat(path)
	go c.accept(answer)
	return c, nil
}

func (c *controlSocket) accept(answer func(request) reply) {
	for {
		conn, err := c.listener.Accept()
		if errors.Is(err, net.ErrClosed) {
			return
		} else if err != nil { // out of descriptors
			time.Sleep(100 * time.Millisecond)
			continue
		}
		go func() {
			defer conn.Close()
			var req request
			if gob.NewDecoder(conn).Decode(&req) == nil {
				c.replies.RLock()
				defer c.replies.RUnlock()
				_ = gob.NewEncoder(conn).Encode(answer(req))
			}
		}()
	}
}

func (c *controlSocket) close() {
	if c == nil {
		return
	}
	path := c.listener.Addr().String()
	if now, err := os.Lstat(path); err == nil && os.SameFile(now, c.file) {
		_ = os.Remove(path)
	}
	_ = c.listener.Close()
}

// waitForReplies also keeps any later request from being answered.
func (c *controlSocket) waitForReplies() {
	if c != nil {
		c.replies.Lock()
	}
}

func dial(daemon string) (net.Conn, error) {
	path, err := socketPath(daemon)
	if err != nil {
		return nil, err
	}
	conn, err := net.DialTimeout("unix", path, answerLimit)
	if errors.Is(err, os.ErrNotExist) || errors.Is(err, syscall.ECONNREFUSED) {
		return nil, ErrNoSocket
	}
	return conn, err
}

func isListening(daemon string) bool {
	conn, err := dial(daemon)
	if err == nil {
		_ = conn.Close()
	}
	return err == nil
}

// exchange waits for the reply for as long as limit, or with 0 until it comes.
func exchange(conn net.Conn, req request, limit time.Duration) (r reply, err error) {
	if limit > 0 {
		_ = conn.SetDeadline(time.Now().Add(limit))
	}
	if err = gob.NewEncoder(conn).Encode(req); err == nil {
		err = gob.NewDecoder(conn).Decode(&r)
	}
	switch {
	case errors.Is(err, os.ErrDeadlineExceeded):
		return r, fmt.Errorf("%w from its process within %v", ErrNoAnswer, limit)
	case err != nil:
		return r, fmt.Errorf("its process ended before it answered: %w", err)
	case r.Error != "":
		return r, errors.New(r.Error)
	}
	return r, nil
}

func (i Info) ask(req request, limit time.Duration) (reply, error) {
	conn, err := dial(i.daemon)
	if err != nil {
		return reply{}, err
	}
	defer conn.Close()
	return exchange(conn, req, limit)
}
