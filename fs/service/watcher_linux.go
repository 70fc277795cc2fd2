package service

import "syscall"

// signalAtDeath has the watcher told when the thread that starts it ends. The signal may
// come again for each other thread, so it is one that is ignored by default.
func signalAtDeath(attr *syscall.SysProcAttr) { attr.Pdeathsig = syscall.SIGWINCH }
