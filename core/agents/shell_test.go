package agents

import (
	"os/exec"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func TestWordsSurviveAShell(t *testing.T) {
	words := []string{"plain", "", "a  b", "it's", `a\'b\`, "$(x) `y` *;&", "界", `"~"`, "a\nb", "=ls"}
	out, err := exec.Command("sh", "-c", "printf '%s|' "+ShellCommand(words...)).Output()
	require.NoError(t, err)
	assert.Equal(t, strings.Join(words, "|")+"|", string(out))
	assert.Equal(t, "copilot --resume=a", ShellCommand(Copilot.ResumeCommand("a")...))
}
