//go:build stress

package integration

import "testing"

func TestStressKilledDaemonLosesNothing(t *testing.T) { killWhileBusy(t, 200) }

func TestStressParallelAppenders(t *testing.T) { appendInParallel(t, 18) }
