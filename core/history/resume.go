package history

import (
	"path"
	"strings"

	"agentfs/core/agents"
	"agentfs/core/store"
)

// Resumable reports whether the conversation's agent can resume it. An id from a
// transcript must not act as an option, or as a path.
func (c *Conversation) Resumable() bool {
	id := c.ResumeID
	return id != "" && id[0] != '-' && id[0] != '.' && !strings.Contains(id, "/") && onePlainLine(id)
}

// Resume returns the shell command that continues the conversation or, for a subagent,
// its parent. It is "" if there is none.
func (c *Conversation) Resume() string {
	c = c.Main()
	switch {
	case !c.Resumable() || c.ID[0] == '-' || !onePlainLine(c.ID):
		return ""
	case c.Page.tree.repo == nil: // a file outside any store
		command := agents.ShellCommand(c.setting.format.ResumeCommand(c.ResumeID)...)
		if path.IsAbs(c.Cwd) && onePlainLine(c.Cwd) {
			return agents.ShellCommand("cd", c.Cwd) + " && " + command
		}
		return command
	}
	return agents.ShellCommand(append([]string{"agentfs", "resume", c.ID}, c.Page.tree.storeFlag()...)...)
}

// storeFlag returns nil for the default store, and for a path that a page cannot show.
func storeFlag(st *store.Store) []string {
	if store.IsDefault(st.Path()) || !onePlainLine(st.Path()) {
		return nil
	}
	return []string{"--store", st.Path()}
}

// onePlainLine reports whether a page and a terminal show text as it is.
func onePlainLine(text string) bool {
	return clean(text) == text && !strings.ContainsAny(text, "\n\t") && longestTicks(text) <= maxSpanTicks
}
