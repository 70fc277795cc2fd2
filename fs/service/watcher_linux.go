package service

import "syscall"

// signalAtDeath has the watcher told when the thread that starts it ends. The signal may
// come again for each other thread, so it is one that is ignored by default. SIGWINCH
// would not interrupt bash's read.
func signalAtDeath(attr *syscall.SysProcAttr) { attr.Pdeathsig = syscall.SIGURG }
