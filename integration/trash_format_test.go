package integration

import (
	"testing"

	"github.com/stretchr/testify/assert"
)

// testdata/trash-1.tar.gz and trash-2.tar.gz are stores of format 1 and 2 whose trash the
// second release filled, and the .sha256 files are what it showed there. Never regenerate
// them. The removed session's image is only in its batch, as after oh-my-pi's gc.
func TestTheTrashOfEarlierReleases(t *testing.T) {
	for fixture, paths := range map[string]string{
		"trash-1": "sessions/gone agent/Own.md",
		"trash-2": "sessions/gone agent/Own.md files/d files/edited.jsonl",
	} {
		m := withFixture(t, fixture)
		assert.Regexp(t, `(?s)replaced +1 .* agent/Own.md\n.*removed +3 .* sessions/gone\n`, m.CLI("undelete"))
		m.Sh(`agentfs fsck; for path in ` + paths + `; do agentfs undelete --force $path; done; sha256sum -c $FIXTURE.sha256`)
	}
}
