package fs

import "net"

// macFUSE is sent no notifications, so a daemon that is killed always exits.

func peerIsKilled(net.Conn) bool { return false }

func (Info) abort() {}
