package service

import "syscall"

// signalAtDeath is not needed, since a daemon that is killed always closes its pipe.
func signalAtDeath(*syscall.SysProcAttr) {}
