package search

import (
	"context"
	"errors"
	"path"
	"slices"
	"strings"
	"syscall"
	"time"

	"golang.org/x/text/unicode/norm"

	"agentfs/core/agents"
	"agentfs/core/conversation"
	"agentfs/core/history"
)

// Filter selects conversations. The zero Filter keeps all.
type Filter struct {
	// Agent is a name in core/agents, or an agent's full name, such as claude-code.
	Agent string
	// Project is a project's name, or an absolute path that the working directory is at or below.
	Project string
	// Since and Until keep the conversations that were going on at some time in that period.
	Since, Until time.Time
	// Edited keeps the conversations that changed a file whose path ends in these elements.
	Edited string
}

// Check says what is wrong with the filter, whatever the store holds.
func (f Filter) Check() error {
	switch {
	case f.Agent != "" && f.agent() == "":
		return invalid("no agent is called %q: there are %s", f.Agent, strings.Join(agents.Names(), ", "))
	case !f.Until.IsZero() && f.Until.Before(f.Since):
		return invalid("the period ends before it starts")
	}
	return nil
}

// agent returns the short name of f.Agent, or "" if there is no such agent.
func (f Filter) agent() string {
	dashed := func(name string) string { return strings.ToLower(strings.ReplaceAll(name, " ", "-")) }
	name := dashed(f.Agent)
	for _, a := range agents.All {
		if name == a.Name || name == dashed(a.Label) {
			return a.Name
		}
	}
	if name == conversation.Unknown.Name {
		return name
	}
	return ""
}

// Apply returns those of the tree's conversations that pass, in their order. Only Edited
// renders their pages. progress may be nil.
func (f Filter) Apply(ctx context.Context, tree *history.Tree, all []*history.Conversation, progress history.Progress) ([]*history.Conversation, error) {
	kept, err := slices.Clone(all), f.Check()
	if err == nil && f.Project != "" {
		kept, err = history.InProject(kept, f.Project)
	}
	if err != nil {
		return nil, err
	}
	agent := f.agent()
	kept = slices.DeleteFunc(kept, func(c *history.Conversation) bool {
		return agent != "" && c.Agent != agent || c.LastTurn.Before(f.Since) || !f.Until.IsZero() && c.Started.After(f.Until)
	})
	if f.Edited == "" {
		return kept, nil
	}
	if err := tree.Render(ctx, kept, progress); err != nil {
		return nil, err
	}
	var editors []*history.Conversation
	ending := pathEnding(f.Edited)
	for _, c := range kept {
		files, err := c.Page.Edited(ctx)
		if errors.Is(err, syscall.EINTR) {
			return nil, err
		}
		if slices.ContainsFunc(files, func(file string) bool { return strings.HasSuffix(pathEnding(file), ending) }) {
			editors = append(editors, c)
		}
	}
	return editors, nil
}

// pathEnding spells a path so that a suffix of another is whole elements.
func pathEnding(name string) string {
	return path.Join("/", norm.NFC.String(strings.ReplaceAll(name, `\`, "/")))
}
