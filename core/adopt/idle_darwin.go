package adopt

import (
	"errors"
	"os"
	"os/exec"
	"strconv"
	"strings"
)

// openers sees the processes that this user may inspect.
func openers() (all []opener, err error) {
	// With -b, lsof makes no call that a mount could block.
	out, err := exec.Command("/usr/sbin/lsof", "-bnPw", "-F", "pcfn").Output()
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
		case strings.HasPrefix(line, "f"):
			o.workingDir = line == "fcwd"
		case strings.HasPrefix(line, "n") && o.pid != os.Getpid():
			o.path = line[1:]
			all = append(all, o)
		}
	}
	return all, nil
}
