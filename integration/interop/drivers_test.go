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
	// bun says that oh-my-pi's bun runs it, since Node.js 20 is too old.
	bun bool
	// headless are the arguments, for sh, that turn those in "$@" into one turn with $PROMPT.
	headless string
	// altersImages says that the model gets an image in another encoding, or not at all.
	altersImages bool
	// side is that of a large image that the agent passes on unchanged.
	side int

	start  func(prompt, image string) job
	resume func(prompt string) job // goes on with the latest session
	fork   func(prompt, transcript string) job
}

func args(argv ...string) job { return job{Argv: argv} }

var codex = driver{
	name: "codex", agent: agents.Codex, transcripts: ".codex/sessions",
	side:     780,                                                              // over 2 MiB in base64, so that the line takes two writes
	headless: `exec --skip-git-repo-check ${3:+"$3" "$4"} "$1" "$2" "$PROMPT"`, // here -C DIR must come first
	env:      []string{"MOCK_KEY=" + dummyKey},
	settings: map[string]string{".codex/config.toml": `
model = "gpt-5.4"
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
	headless: `"$@" -p "$PROMPT"`,
	env:      []string{"ANTHROPIC_BASE_URL=" + mockURL, "ANTHROPIC_API_KEY=" + dummyKey, "CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC=1"},
	start: func(prompt, image string) job {
		return job{Argv: []string{"-p", "--allowedTools=Read", prompt}, Read: image}
	},
	resume: func(prompt string) job { return args("-p", "--continue", prompt) },
	fork:   func(prompt, _ string) job { return args("-p", "--continue", "--fork-session", prompt) },
}

const piModels = `{"providers":{"mock":{"baseUrl":"` + mockURL + `","apiKey":"` + dummyKey + `","api":"anthropic-messages",` +
	`"models":[{"id":"m","input":["text","image"],"cost":{"input":1,"output":5,"cacheRead":0.1,"cacheWrite":2}}]}}}`

var pi = driver{
	name: "pi", agent: agents.Pi, transcripts: ".pi/agent/sessions", side: 780, bun: true,
	headless: `--model mock/m "$@" -p "$PROMPT"`,
	env:      []string{"PI_OFFLINE=1"},
	settings: map[string]string{".pi/agent/models.json": piModels},
	start:    func(prompt, image string) job { return args("--model", "mock/m", "-p", "@"+image, prompt) },
	resume:   func(prompt string) job { return args("--model", "mock/m", "-c", "-p", prompt) },
	fork: func(prompt, transcript string) job {
		return args("--model", "mock/m", "--fork", transcript, "-p", prompt)
	},
}

var ohMyPi = driver{
	name: "omp", agent: agents.OhMyPi, transcripts: ".omp/agent/sessions", bun: true, altersImages: true,
	headless: pi.headless, start: pi.start,
	settings: map[string]string{".omp/agent/models.yml": piModels},
}

const geminiModel = "gemini-2.5-flash"

var gemini = driver{
	name: "gemini", agent: agents.Gemini, transcripts: ".gemini/tmp", altersImages: true,
	headless: `-m ` + geminiModel + ` "$@" -p "$PROMPT"`,
	env:      []string{"GEMINI_API_KEY=" + dummyKey, "GOOGLE_GEMINI_BASE_URL=" + mockURL, "GEMINI_CLI_NO_RELAUNCH=true"},
	settings: map[string]string{".gemini/settings.json": `{"security":{"auth":{"selectedType":"gemini-api-key"},"folderTrust":{"enabled":false}},` +
		`"privacy":{"usageStatisticsEnabled":false},"general":{"enableAutoUpdate":false,"enableAutoUpdateNotification":false}}`},
	start:  func(prompt, _ string) job { return args("-m", geminiModel, "-p", prompt) },
	resume: func(prompt string) job { return args("-m", geminiModel, "--resume", "latest", "-p", prompt) },
}

// Copilot CLI needs no account in its offline mode, with a provider of the user's own.
var copilot = driver{
	name: "copilot", agent: agents.Copilot, transcripts: ".copilot/session-state",
	headless: `"$@" -p "$PROMPT"`,
	env: []string{"COPILOT_OFFLINE=true", "COPILOT_PROVIDER_TYPE=anthropic", "COPILOT_PROVIDER_BASE_URL=" + mockURL,
		"COPILOT_PROVIDER_API_KEY=" + dummyKey, "COPILOT_MODEL=claude-sonnet-4.6"},
	start:  func(prompt, image string) job { return args("--attachment", image, "-p", prompt) },
	resume: func(prompt string) job { return args("--continue", "-p", prompt) },
}

var allDrivers = []driver{codex, claude, pi, ohMyPi, gemini, copilot}
