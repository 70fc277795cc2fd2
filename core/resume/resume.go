// Package resume makes a stored conversation resumable by its agent: it puts the
// conversation's files back where the agent looks, and returns the commands to run.
// It writes only into the agent's own directory, and never replaces a file there.
//
// It may import history, agents, repo and what is below them.
package resume

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"

	"agentfs/core/agents"
	"agentfs/core/history"
	"agentfs/core/repo"
	"agentfs/core/store"
)

// Plan is how to resume a conversation whose files are in place.
type Plan struct {
	// Dir is where to run Commands, in order. The last one is the agent's session.
	Dir      string
	Commands [][]string
	// Restored counts the files that were written.
	Restored int
	// Notes are what the user should know first.
	Notes []string
}

// String returns the plan as a command for a shell.
func (p Plan) String() string {
	steps := []string{agents.ShellCommand("cd", p.Dir)}
	for _, command := range p.Commands {
		steps = append(steps, agents.ShellCommand(command...))
	}
	return strings.Join(steps, " && ")
}

// preparation is the state of one call of Prepare.
type preparation struct {
	Plan
	repo  *repo.Repo
	agent *agents.Agent
	// dirs are the agent's HistoryDirs.
	dirs []string
}

// Prepare restores what the agent lacks of a conversation or, for a subagent, of its
// parent. dir is where to resume it, or "" for its own directory.
func Prepare(ctx context.Context, r *repo.Repo, c *history.Conversation, dir string) (Plan, error) {
	c = c.Main()
	p := preparation{repo: r, agent: agents.Named(c.Agent)}
	if !c.Resumable() && c.Problem != "" {
		return Plan{}, fmt.Errorf("cannot resume %s: %s", c.Transcript, c.Problem)
	} else if !c.Resumable() {
		return Plan{}, fmt.Errorf("no known agent can resume %s: 'agentfs show --chat' prints it, to hand to one", c.ID)
	}
	var err error
	if p.Dir, err = workingDir(c.Cwd, dir); err != nil {
		return Plan{}, err
	}
	if p.dirs, err = p.agent.HistoryDirs(); err != nil {
		return Plan{}, err
	}
	transcript, err := p.restore(ctx, c)
	if err != nil {
		return Plan{}, fmt.Errorf("cannot put the conversation back for %s: %w", p.agent.Label, err)
	}
	p.chooseCommands(c, transcript)
	return p.Plan, nil
}

// workingDir prefers the user's choice, and falls back on the current directory for a
// conversation that records none.
func workingDir(recorded, chosen string) (string, error) {
	dir, err := filepath.Abs(cmp.Or(chosen, recorded, "."))
	if err != nil {
		return "", err
	}
	info, err := os.Stat(dir)
	if err == nil && !info.IsDir() {
		err = errors.New(dir + " is not a directory")
	}
	switch {
	case chosen == "" && recorded != "" && (err != nil || !filepath.IsAbs(recorded)):
		return "", fmt.Errorf("the conversation's directory %s is gone: say where to resume it with --cwd DIR", recorded)
	case err != nil:
		return "", fmt.Errorf("--cwd: %w", err)
	}
	return dir, nil
}

// chooseCommands takes the path at which the agent has the conversation's latest transcript.
func (p *preparation) chooseCommands(c *history.Conversation, transcript string) {
	moved := c.Cwd != "" && store.RealPath(c.Cwd) != store.RealPath(p.Dir)
	command := p.agent.ResumeCommand(c.ResumeID)
	switch {
	// Both go back to the recorded directory. If that is gone, oh-my-pi stays and pi fails.
	case moved && (p.agent == agents.Pi || p.agent == agents.OhMyPi && exists(c.Cwd)):
		command = []string{command[0], "--fork", transcript}
		p.Notes = append(p.Notes, p.agent.Label+" ties a session to its directory, so it continues in a fork, which has every turn and a new id")
	case p.agent == agents.Pi, p.agent == agents.OhMyPi: // an id works only in the project that they expect
		command = p.agent.ResumeCommand(transcript)
	case moved && (p.agent == agents.Codex || p.agent == agents.Copilot):
		command = append(command, "-C", p.Dir)
	}
	if p.agent == agents.Codex && filepath.Dir(transcript) == p.dirs[1] {
		p.Commands = append(p.Commands, []string{command[0], "unarchive", c.ResumeID})
	}
	p.Commands = append(p.Commands, command)
}
