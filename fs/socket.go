package fs

import (
	"encoding/gob"
	"encoding/json"
	"errors"
	"fmt"
	"net"
	"os"
	"path/filepath"
	"slices"
	"time"
)

// Commands reach a daemon through a socket, and not through its mount, because a
// wait on a socket can always be ended. A connection carries one request and one
// reply, in gob, which keeps paths that are not UTF-8. The two ends may be of
// different releases, so fields and operations may be added but never changed.

// ErrNoAnswer is returned for a mount whose process is stopped or stuck.
var ErrNoAnswer = errors.New("no answer")

// ErrNoSocket is returned for a mount whose process takes no requests.
var ErrNoSocket = errors.New("its process has no socket for requests: see the warnings in the mount's .status")

// dial connects to a daemon. If its socket is not in the usual place, because it has
// been removed or the daemon has another home directory, dial asks the mount.
func dial(daemon string) (net.Conn, error) {
	if path, err := socketPath(daemon); err == nil {
		if conn, err := dialPath(path); err == nil {
			return conn, nil
		}
	}
	if conn, err := dialPath(formerSocketPath(daemon)); err == nil {
		return conn, nil
	}
	path, err := askForSocket(daemon)
	if err != nil {
		return nil, err
	}
	return dialPath(path)
}

func dialPath(path string) (net.Conn, error) {
	if err := checkPrivate(filepath.Dir(path)); err != nil {
		return nil, err
	}
	address, release, err := socketAddress(path)
	if err != nil {
		return nil, err
	}
	defer release()
	return net.DialTimeout("unix", address, answerLimit)
}

// askForSocket reads the mount's .status, which has the daemon bind its socket again.
func askForSocket(daemon string) (string, error) {
	mounts, err := visibleMounts()
	if err != nil {
		return "", err
	}
	main := slices.IndexFunc(mounts, func(m Info) bool { return m.Adopted == "" && m.daemon == daemon })
	if main < 0 {
		return "", ErrNoSocket
	}
	var status struct{ Socket string }
	err = within(answerLimit, func() error {
		text, err := os.ReadFile(filepath.Join(mounts[main].Mountpoint, ".status"))
		if err != nil {
			return err
		}
		return json.Unmarshal(text, &status)
	})
	if errors.Is(err, ErrNoAnswer) {
		return "", err
	}
	if err != nil || status.Socket == "" {
		return "", ErrNoSocket
	}
	return status.Socket, nil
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
