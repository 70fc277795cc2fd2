package journal

import "golang.org/x/sys/unix"

func adviseHugePage(b []byte) { _ = unix.Madvise(b, unix.MADV_HUGEPAGE) }
