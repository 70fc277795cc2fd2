package fs

import (
	"encoding/gob"
	"errors"
	"io"
	"net"
	"os"
	"sync"
	"time"
)

// controlSocket is a daemon's end of the protocol in socket.go.
type controlSocket struct {
	daemon  string
	answer  func(request) reply
	replies sync.RWMutex // read-locked from a request until its reply is sent

	mu       sync.Mutex // guards the fields below
	listener *net.UnixListener
	path     string
	file     os.FileInfo
	closed   bool
}

// listen returns the socket's path. It binds the socket the first time, and again
// whenever its file has been removed. That replaces the socket of any earlier daemon.
func (c *controlSocket) listen() (string, error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.closed {
		return "", net.ErrClosed
	}
	if c.isBound() {
		return c.path, nil
	}
	if _, err := runDir(); err != nil {
		return "", err
	}
	path, err := socketPath(c.daemon)
	if err != nil {
		return "", err
	}
	address, release, err := socketAddress(path)
	if err != nil {
		return "", err
	}
	defer release()
	_ = os.Remove(path)
	listener, err := net.ListenUnix("unix", &net.UnixAddr{Name: address})
	if err != nil {
		return "", err
	}
	listener.SetUnlinkOnClose(false)
	if c.listener != nil {
		_ = c.listener.Close()
	}
	c.listener, c.path = listener, path
	c.file, _ = os.Lstat(path)
	go c.accept(listener)
	return path, nil
}

func (c *controlSocket) isBound() bool {
	now, err := os.Lstat(c.path)
	return err == nil && os.SameFile(now, c.file)
}

func (c *controlSocket) accept(listener net.Listener) {
	for {
		conn, err := listener.Accept()
		if errors.Is(err, net.ErrClosed) {
			return
		} else if err != nil { // out of descriptors
			time.Sleep(100 * time.Millisecond)
			continue
		}
		go c.serve(conn)
	}
}

// serve answers one request, and leaves it to the client to close the connection.
// A client therefore reads EOF only when this process has exited.
func (c *controlSocket) serve(conn net.Conn) {
	defer conn.Close()
	var req request
	if gob.NewDecoder(conn).Decode(&req) != nil {
		return
	}
	c.replies.RLock()
	_ = gob.NewEncoder(conn).Encode(c.answer(req))
	c.replies.RUnlock()
	_, _ = io.Copy(io.Discard, conn)
}

// close gives up the socket's path. The listener stays open until the process exits,
// since closing it would reset the connections that are not yet accepted.
func (c *controlSocket) close() {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.closed = true
	if c.isBound() {
		_ = os.Remove(c.path)
	}
}

// waitForReplies also keeps any later request from being answered.
func (c *controlSocket) waitForReplies() { c.replies.Lock() }
