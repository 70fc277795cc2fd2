package store

import (
	"fmt"
	"syscall"
)

type errnoError struct {
	cause string
	errno syscall.Errno
}

func (r errnoError) Error() string { return r.cause }
func (r errnoError) Unwrap() error { return r.errno }

// Errorf returns an error that reads as the formatted cause and matches errno
// with errors.Is, so that one value serves a person and the kernel.
func Errorf(errno syscall.Errno, format string, args ...any) error {
	return errnoError{fmt.Sprintf(format, args...), errno}
}
