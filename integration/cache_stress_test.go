//go:build stress

package integration

import (
	"testing"

	"agentfs/integration/harness"
)

func TestStressCachedFilesMatchAModel(t *testing.T) {
	harness.AlsoPortable(t)
	runCacheModel(t, 2, 60)
}
