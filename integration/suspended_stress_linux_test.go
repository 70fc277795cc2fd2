//go:build stress

package integration

import "testing"

func TestStressSuspendedCommands(t *testing.T) {
	suspendedRounds = 40
	TestASuspendedCommandBlocksNoWriter(t)
}
