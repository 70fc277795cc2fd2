package adopt

import (
	"os"
	"path/filepath"
	"strings"
)

// Copies returns this machine's plain copies of what a store holds: the originals
// that adopt has set aside, and the sources that are followed.
func Copies(storeDir string) (paths []string) {
	sites, _ := Sites(storeDir) // those that it could read
	for _, s := range sites {
		if s.Kind == Followed {
			paths = append(paths, s.Path)
			continue
		}
		entries, _ := os.ReadDir(filepath.Dir(s.Path))
		for _, e := range entries {
			if strings.HasPrefix(e.Name(), filepath.Base(s.Path)+".before-agentfs") {
				paths = append(paths, filepath.Join(filepath.Dir(s.Path), e.Name()))
			}
		}
	}
	return paths
}
