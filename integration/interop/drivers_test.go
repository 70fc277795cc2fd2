//go:build interop

package interop

import (
	"strings"

	"agentfs/integration/internal/agents"
)

// A driver knows one agent's settings and command line. Paths are below HOME.
type driver struct {
	name        string // as adopt knows it
	agent       agents.Agent
	transcripts string
	settings    map[string]string
	env         []string
	// side is that of a large image that the agent passes on unchanged.
	side int

	start  func(prompt, image string) job
	resume func(prompt string) job // goes on with the latest session
	fork   func(prompt, transcript string) job
}

func args(argv ...string) job { return job{Argv: argv} }

var codex = driver{
	name: "codex", agent: agents.Codex, transcripts: ".codex/sessions",
	side: 780, // over 2 MiB in base64, so that the line takes two writes
	env:  []string{"MOCK_KEY=" + dummyKey},
	settings: map[string]string{".codex/config.toml": `
model = "m"
model_provider = "mock"
check_for_update_on_startup = false

[analytics]
enabled = false

[features]
plugins = false
apps = false

[model_providers.mock]
name = "mock"
base_url = "` + mockURL + `/v1"
wire_api = "responses"
env_key = "MOCK_KEY"
`},
	start:  func(prompt, image string) job { return args("exec", "--skip-git-repo-check", prompt, "-i", image) },
	resume: func(prompt string) job { return args("exec", "--skip-git-repo-check", "resume", "--last", prompt) },
	fork: func(prompt, transcript string) job {
		return args("exec", "--skip-git-repo-check", "fork", codexID(transcript), prompt)
	},
}

func codexID(transcript string) string {
	const uuidLength = 36
	name := strings.TrimSuffix(transcript, ".jsonl")
	return name[len(name)-uuidLength:]
}

var claude = driver{
	name: "claude", agent: agents.Claude, transcripts: ".claude/projects", side: 300,
	env: []string{"ANTHROPIC_BASE_URL=" + mockURL, "ANTHROPIC_API_KEY=" + dummyKey, "CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC=1"},
	start: func(prompt, image string) job {
		return job{Argv: []string{"-p", "--allowedTools=Read", prompt}, Read: image}
	},
	resume: func(prompt string) job { return args("-p", "--continue", prompt) },
	fork:   func(prompt, _ string) job { return args("-p", "--continue", "--fork-session", prompt) },
}

var pi = driver{
	name: "pi", agent: agents.Pi, transcripts: ".pi/agent/sessions", side: 780,
	env: []string{"PI_OFFLINE=1"},
	settings: map[string]string{".pi/agent/models.json": `{"providers":{"mock":{"baseUrl":"` + mockURL + `","apiKey":"` + dummyKey +
		`","api":"anthropic-messages","models":[{"id":"m","input":["text","image"]}]}}}`},
	start:  func(prompt, image string) job { return args("--model", "mock/m", "-p", "@"+image, prompt) },
	resume: func(prompt string) job { return args("--model", "mock/m", "-c", "-p", prompt) },
	fork: func(prompt, transcript string) job {
		return args("--model", "mock/m", "--fork", transcript, "-p", prompt)
	},
}
