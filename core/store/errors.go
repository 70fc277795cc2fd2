package store

import (
	"fmt"
	"syscall"
)

type refusal struct {
	cause string
	errno syscall.Errno
}

func (r refusal) Error() string { return r.cause }
func (r refusal) Unwrap() error { return r.errno }

// Errorf returns an error that reads as the formatted cause and matches errno
// with errors.Is, so that one value serves a person and the kernel.
func Errorf(errno syscall.Errno, format string, args ...any) error {
	return refusal{fmt.Sprintf(format, args...), errno}
}
