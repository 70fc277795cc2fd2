package adopt

import "fmt"

// opener is another process with a file open.
type opener struct {
	pid           int
	command, path string
}

// checkIdle fails if another process has a file below dir open.
func checkIdle(dir string) error {
	o, err := findOpener(dir)
	if err != nil {
		return fmt.Errorf("cannot tell whether %s is in use: %w", dir, err)
	}
	if o != nil {
		return fmt.Errorf("%s (process %d) has %s open: close it, and run this again", o.command, o.pid, o.path)
	}
	return nil
}
