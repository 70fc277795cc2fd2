//go:build stress

package integration

import "testing"

func TestStressKilledDaemonLosesNothing(t *testing.T) { killWhileBusy(t, 200) }
