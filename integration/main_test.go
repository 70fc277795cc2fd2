package integration

import (
	"testing"

	"agentfs/integration/harness"
)

func TestMain(m *testing.M) { harness.Main(m) }
