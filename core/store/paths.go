package store

import (
	"path/filepath"
	"strings"
)

// Within reports whether name is dir or lies below it. It compares text alone, so
// both must be clean, and both absolute or both relative. "." holds every relative name.
func Within(name, dir string) bool {
	return dir == "." || name == dir || strings.HasPrefix(name, strings.TrimSuffix(dir, "/")+"/")
}

// RealPath makes name absolute and resolves the symbolic links in as much of it as exists.
func RealPath(name string) string {
	if abs, err := filepath.Abs(name); err == nil {
		name = abs
	}
	if resolved, err := filepath.EvalSymlinks(name); err == nil {
		return resolved
	}
	if parent := filepath.Dir(name); parent != name {
		return filepath.Join(RealPath(parent), filepath.Base(name))
	}
	return name
}
