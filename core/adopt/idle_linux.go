package adopt

import (
	"os"
	"strconv"
	"strings"
)

// findOpener sees the processes that this user may inspect.
func findOpener(dir string) (*opener, error) {
	processes, err := os.ReadDir("/proc")
	if err != nil {
		return nil, err
	}
	for _, p := range processes {
		pid, err := strconv.Atoi(p.Name())
		if err != nil || pid == os.Getpid() {
			continue
		}
		proc := "/proc/" + p.Name()
		fds, _ := os.ReadDir(proc + "/fd")
		for _, fd := range fds {
			if path, err := os.Readlink(proc + "/fd/" + fd.Name()); err == nil && within(path, dir) {
				command, _ := os.ReadFile(proc + "/comm")
				return &opener{pid, strings.TrimSpace(string(command)), path}, nil
			}
		}
	}
	return nil, nil
}
