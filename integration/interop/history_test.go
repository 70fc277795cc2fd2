//go:build interop

package interop

import (
	"encoding/json"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func TestAConversationIsFoundAndResumed(t *testing.T) {
	for _, d := range []driver{codex, claude, pi} {
		t.Run(d.name, func(t *testing.T) {
			m, u := newUser(t, d)
			image := screenshot(t, 1, 200)
			chat := u.start("user-says-wanted", image)
			u.start("user-says-other", screenshot(t, 2, 200))
			m.CLI("import", d.name)

			var found []struct{ Agent, Title, Page, Resume string }
			require.NoError(t, json.Unmarshal([]byte(m.CLI("search", "--json", "--role", "user", "USER-SAYS-WANTED")), &found))
			require.Len(t, found, 1)
			assert.Equal(t, d.name, found[0].Agent)
			assert.Equal(t, "user-says-wanted", found[0].Title)
			assert.Equal(t, "history/shop", filepath.Dir(found[0].Page))

			page := m.Sh(`cat ` + found[0].Page)
			t.Log(page)
			assert.Equal(t, 1, strings.Count(page, "\n## User"))
			assert.Equal(t, 1, strings.Count(page, "\nmodel-heard-wanted\n"))
			assert.NotContains(t, page, "*Entry: ", "a record that the format does not know")
			links := regexp.MustCompile(`!\[image\]\((.*)\)`).FindAllStringSubmatch(page, -1)
			require.Len(t, links, 1)
			linked, err := os.ReadFile(m.Path("history/shop", links[0][1]))
			require.NoError(t, err)
			assert.Equal(t, hash(image), hash(linked))

			u.resumes(m, &chat, "user-says-again", found[0].Resume)
			m.CLI("import", d.name)
			assert.Contains(t, m.Sh(`cat `+found[0].Page), "\nuser-says-again\n")
		})
	}
}
