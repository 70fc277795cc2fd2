package adopt

import (
	"errors"
	"os"
	"os/exec"
	"strconv"
	"strings"
)

// findOpener sees the processes that this user may inspect.
func findOpener(dir string) (*opener, error) {
	out, err := exec.Command("/usr/sbin/lsof", "-nPw", "-d", "^cwd", "-F", "pcn").Output()
	if err != nil && !errors.As(err, new(*exec.ExitError)) { // it exits with 1 for any file that it cannot inspect
		return nil, err
	}
	var o opener
	for line := range strings.SplitSeq(string(out), "\n") {
		switch {
		case strings.HasPrefix(line, "p"):
			o.pid, _ = strconv.Atoi(line[1:])
		case strings.HasPrefix(line, "c"):
			o.command = line[1:]
		case strings.HasPrefix(line, "n") && o.pid != os.Getpid() && within(line[1:], dir):
			o.path = line[1:]
			return &o, nil
		}
	}
	return nil, nil
}
