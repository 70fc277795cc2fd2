package adopt

import (
	"os"
	"strconv"
	"strings"
)

// openers sees the processes that this user may inspect.
func openers() (all []opener, err error) {
	processes, err := os.ReadDir("/proc")
	for _, p := range processes {
		pid, err := strconv.Atoi(p.Name())
		if err != nil || pid == os.Getpid() {
			continue
		}
		proc := "/proc/" + p.Name()
		command, _ := os.ReadFile(proc + "/comm")
		add := func(link string) {
			if path, err := os.Readlink(proc + "/" + link); err == nil && strings.HasPrefix(path, "/") {
				all = append(all, opener{pid, strings.TrimSpace(string(command)), path, link == "cwd"})
			}
		}
		fds, _ := os.ReadDir(proc + "/fd")
		for _, fd := range fds {
			add("fd/" + fd.Name())
		}
		add("cwd")
	}
	return all, err
}
