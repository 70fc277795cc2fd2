// Package agents is the one table of the coding agents that agentfs knows: where
// each keeps its history and its credentials, whether it deletes old
// conversations, and how it resumes one. TopOf leads from a top directory of
// files/ back to its agent.
//
// It may import core/store, and no other package of agentfs.
package agents

import (
	"slices"
	"strings"
)

// Agent is what agentfs knows of one coding agent.
type Agent struct {
	// Name is the agent's name on a command line, and Label its name in prose.
	Name, Label string
	// Variable is the environment variable that moves its home.
	Variable string
	// Dirs are the directories of its home that hold transcripts. New ones go into the first.
	Dirs []string
	// NotHistory are the names in Dirs that import leaves out.
	NotHistory []string
	// Index is the file of its home that holds the conversations' titles, or "". See IndexName.
	Index string
	// HasCleanup says that by default it deletes old conversations.
	HasCleanup bool
	// PrefersInPlace says that it misbehaves if its directory is a symbolic link.
	PrefersInPlace bool
	// NeedsLink says why its directories cannot be mountpoints, or is "".
	NeedsLink string

	// Its home is $Variable/belowVariable, else ~/defaultHome.
	belowVariable, defaultHome string
	// resume is its resume command. The id is joined to a last word that ends in "=".
	resume []string
}

// The known agents. Compare them by pointer.
var (
	Claude = &Agent{
		Name: "claude", Label: "Claude Code", Variable: "CLAUDE_CONFIG_DIR", defaultHome: ".claude",
		Dirs: []string{"projects"}, resume: []string{"claude", "--resume"},
		HasCleanup: true, PrefersInPlace: true,
	}
	Codex = &Agent{
		Name: "codex", Label: "Codex", Variable: "CODEX_HOME", defaultHome: ".codex",
		Dirs: []string{"sessions", "archived_sessions"}, resume: []string{"codex", "resume"},
		Index:     "session_index.jsonl",
		NeedsLink: "Codex archives a session by renaming it, so both of its directories must be on one mount",
	}
	Pi = &Agent{
		Name: "pi", Label: "pi", Variable: "PI_CODING_AGENT_DIR", defaultHome: ".pi/agent",
		Dirs: []string{"sessions"}, resume: []string{"pi", "--session"},
	}
	// OhMyPi's home has the layout of a store, so its sessions are imported into
	// sessions/ and blobs/, and not into files/.
	OhMyPi = &Agent{
		Name: "omp", Label: "oh-my-pi", Variable: "PI_CODING_AGENT_DIR", defaultHome: ".omp/agent",
		Dirs: []string{"sessions", "archive/sessions"}, resume: []string{"omp", "--resume"},
	}
	Gemini = &Agent{
		Name: "gemini", Label: "Gemini CLI", Variable: "GEMINI_CLI_HOME", belowVariable: ".gemini", defaultHome: ".gemini",
		Dirs: []string{"tmp"}, resume: []string{"gemini", "--resume"},
		NotHistory: []string{"bin"}, HasCleanup: true,
	}
	Copilot = &Agent{
		Name: "copilot", Label: "Copilot CLI", Variable: "COPILOT_HOME", defaultHome: ".copilot",
		Dirs: []string{"session-state"}, resume: []string{"copilot", "--resume="},
	}

	All = []*Agent{Claude, Codex, Pi, OhMyPi, Gemini, Copilot}
)

// Named returns the agent with this Name, or nil. oh-my-pi also goes by its Label.
func Named(name string) *Agent {
	for _, a := range All {
		if a.Name == name || a == OhMyPi && a.Label == name {
			return a
		}
	}
	return nil
}

// Names returns the Name of every agent.
func Names() (names []string) {
	for _, a := range All {
		names = append(names, a.Name)
	}
	return names
}

// ResumeCommand returns the program and arguments that continue a conversation.
// They are not quoted for a shell, and an id that starts with "-" would be an option.
func (a *Agent) ResumeCommand(id string) []string {
	words := slices.Clone(a.resume)
	if last := len(words) - 1; strings.HasSuffix(words[last], "=") {
		words[last] += id
		return words
	}
	return append(words, id)
}
