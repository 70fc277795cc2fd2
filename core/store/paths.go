package store

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"syscall"
)

// Within reports whether name is dir or lies below it. It compares text alone, so
// both must be clean, and both absolute or both relative. "." holds every relative name.
func Within(name, dir string) bool {
	return dir == "." || name == dir || strings.HasPrefix(name, strings.TrimSuffix(dir, "/")+"/")
}

// Resolve makes path absolute and follows its symbolic links. Unlike
// filepath.EvalSymlinks it accepts a path that does not exist yet, or that ends in a
// dead mount. It follows no link inside a mount of this process.
func Resolve(path string) (string, error) {
	resolved, _, err := resolve(path)
	return resolved, err
}

// RealPath is Resolve for a caller that goes on with the path as it is if that fails.
func RealPath(path string) string {
	if resolved, err := Resolve(path); err == nil {
		return resolved
	}
	return path
}

func resolve(path string) (resolved string, enteredOwnMount bool, _ error) {
	rest := path
	if !filepath.IsAbs(path) {
		cwd, err := syscall.Getwd() // os.Getwd would stat a mount
		if err != nil {
			return "", false, fmt.Errorf("cannot resolve %s: %w", path, err)
		}
		rest = cwd + "/" + path
	}
	const maxLinks = 40
	resolved = "/"
	for links := 0; rest != ""; {
		var name string
		name, rest, _ = strings.Cut(rest, "/")
		next := filepath.Join(resolved, name)
		if IsOwnMountpoint(next) || isOwnBindMount(next) {
			return filepath.Join(next, rest), true, nil
		}
		target, err := os.Readlink(next)
		if err != nil {
			resolved = next
			continue
		}
		links++
		if links > maxLinks {
			return "", false, fmt.Errorf("%s: %w", path, syscall.ELOOP)
		}
		if filepath.IsAbs(target) {
			resolved = "/"
		}
		rest = target + "/" + rest
	}
	return resolved, false, nil
}
