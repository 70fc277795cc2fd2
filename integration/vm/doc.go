// Package vm tests agentfs as an ordinary user in a Debian 12 guest, which has
// Linux 6.1 and systemd 252. Run it with `make test-vm`.
package vm
