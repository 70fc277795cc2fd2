package fs

import (
	"crypto/sha256"
	"errors"
	"fmt"
	"net/url"
	"os"
	"path/filepath"
	"strings"
)

// A mount's source, the first column of df, says what the mount shows. It is in the
// kernel's mount table, and so outlives a crash.

const (
	sourcePrefix = "agentfs@"
	// aliasPrefix starts a short stand-in for a source. A symbolic link of that name
	// in runDir holds the source itself.
	aliasPrefix = "agentfs+"
	// maxPortableSource is where macFUSE cuts a source:
	// https://github.com/macfuse/macfuse/issues/1123
	maxPortableSource = 89
)

// source is escaped because it travels in a list of options with commas between.
func (i Info) source() string {
	source := sourcePrefix + strings.ReplaceAll(url.QueryEscape(i.Store), "%2F", "/")
	if i.Adopted != "" {
		source += ":" + url.QueryEscape(i.Adopted) + ":" + i.daemon
	}
	return source
}

// portableSource returns the source, or an alias for one that macFUSE would cut.
func (i Info) portableSource() (string, error) {
	source := i.source()
	if len(source) <= maxPortableSource {
		return source, nil
	}
	dir, err := runDir()
	if err != nil {
		return "", err
	}
	alias := fmt.Sprintf("%s%.10x", aliasPrefix, sha256.Sum256([]byte(source)))
	if err := os.Symlink(source, filepath.Join(dir, alias)); err != nil && !errors.Is(err, os.ErrExist) {
		return "", err
	}
	return alias, nil
}

// info returns an empty Store for an alias that this user cannot resolve. Such a
// mount can still be unmounted by its path.
func (e tableEntry) info() (info Info, ours bool) {
	info = Info{Mountpoint: e.mountpoint, ReadOnly: e.readOnly, daemon: daemonID(e.mountpoint), device: e.device}
	source := e.source
	if strings.HasPrefix(source, aliasPrefix) {
		dir, _ := runDirPath()
		target, err := os.Readlink(filepath.Join(dir, source))
		if err != nil {
			return info, true
		}
		source = target
	}
	escaped, ours := strings.CutPrefix(source, sourcePrefix)
	if !ours {
		return Info{}, false
	}
	parts := strings.Split(escaped, ":")
	var storeErr, nameErr error
	info.Store, storeErr = url.QueryUnescape(parts[0])
	if len(parts) == 3 {
		info.Adopted, nameErr = url.QueryUnescape(parts[1])
		info.daemon = parts[2]
	}
	return info, storeErr == nil && nameErr == nil
}
