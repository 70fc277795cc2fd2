package fs

import "os"

func runningProgram() string {
	path, _ := os.Executable()
	return path
}

// heldMount does nothing, since on macOS no mount works after it is detached.
type heldMount struct{}

func holdMount(string) (heldMount, error)    { return heldMount{}, nil }
func (heldMount) close()                     {}
func (heldMount) forwardFrom(*os.File) error { return nil }
func endForwarding(*os.File) error           { return nil }
