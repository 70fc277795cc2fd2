package integration

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"

	"agentfs/integration/harness"
)

// typist types each line of $LINES_TO_TYPE and a Tab into a shell on a terminal,
// and has the shell write down the words that the line has become.
const typist = `
import os, pty, select, sys
pid, terminal = pty.fork()
if pid == 0:
    os.execvp(sys.argv[1], sys.argv[1:])
def type_until(keys, path):
    os.write(terminal, keys.encode())
    while not os.path.exists(path):
        if select.select([terminal], [], [], 0.02)[0] and b"\x1b[0c" in os.read(terminal, 65536):
            os.write(terminal, b"\x1b[?1;2c")  # fish 4 waits to hear what the terminal is
type_until(os.environ["LOAD"] + "; touch loaded\n", "loaded")
for i, line in enumerate(os.environ["LINES_TO_TYPE"].split("\n")):
    type_until(f"agentfs {line}\t\x01printf '<%s>' \x05 >> words; echo >> words; touch {i}\n", str(i))
`

func TestCompletionInRealShells(t *testing.T) {
	cases := [][2]string{
		{"unm", "<unmount>"},
		{"--store x service unin", "<--store><x><service><uninstall>"},
		{"mount m --read", "<mount><m><--read-only>"},
		{"mount som", "<mount><some file>"},
		{"mount --store som", "<mount><--store><some file>"},
		{"fork fir", "<fork><first>"},
		{"--store ~/s mount --session sec", "<--store><~/s><mount><--session><second>"},
		{"completion z", "<completion><zsh>"},
	}
	var lines []string
	var want string
	for _, c := range cases {
		lines, want = append(lines, c[0]), want+"<agentfs>"+c[1]+"\n"
	}
	for shell, load := range map[string]string{
		"bash --norc":      `eval "$(agentfs completion bash)"`,
		"zsh -f":           `bindkey -e; autoload compinit; compinit -u; eval "$(agentfs completion zsh)"`,
		"zsh -f -o emacs":  `agentfs completion zsh > _agentfs; fpath+=$PWD; autoload compinit; compinit -u`,
		"fish --no-config": `agentfs completion fish | source`,
	} {
		t.Run(shell, func(t *testing.T) {
			m := harness.New(t, harness.Options{Env: []string{
				"TERM=xterm", "TYPIST=" + typist, "LOAD=" + load, "LINES_TO_TYPE=" + strings.Join(lines, "\n"),
			}})
			m.Sh(`touch "some file"; agentfs new first; agentfs new second --store ~/s`)
			assert.Equal(t, want, m.Sh(`python3 -c "$TYPIST" `+shell+`; sed "s|$HOME|~|" words`))
		})
	}
}
