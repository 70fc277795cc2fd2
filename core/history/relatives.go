package history

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"slices"
	"strings"

	"agentfs/core/trash"
)

// Main returns the conversation that started a subagent, through any number of others,
// or else c itself.
func (c *Conversation) Main() *Conversation {
	for c.Subagent && c.parent != nil {
		c = c.parent
	}
	return c
}

// Ancestors returns the stored conversations that c is a fork or a subagent of, the nearest first.
func (c *Conversation) Ancestors() (ancestors []*Conversation) {
	for above := c.parent; above != nil; above = above.parent {
		ancestors = append(ancestors, above)
	}
	return ancestors
}

// Bases returns the Ancestors whose files the agent needs to resume c.
func (c *Conversation) Bases() (bases []*Conversation) {
	for ; c.NeedsParent && c.parent != nil; c = c.parent {
		bases = append(bases, c.parent)
	}
	return bases
}

// WithSubagents returns c, followed by its subagents at every depth.
func (c *Conversation) WithSubagents() []*Conversation {
	all := []*Conversation{c}
	for _, subagent := range c.Subagents {
		all = append(all, subagent.WithSubagents()...)
	}
	return all
}

// PathsToRemove returns the paths in a mount of all that belongs to c, with its copies and
// subagents. Some lie within others. It fails if a fork would lose its earlier turns.
func (c *Conversation) PathsToRemove(ctx context.Context) ([]string, error) {
	tree := c.Page.tree
	all, err := tree.Conversations(ctx)
	if err != nil {
		return nil, err
	}
	removed := c.WithSubagents()
	isRemoved := func(other *Conversation) bool {
		return slices.ContainsFunc(removed, func(r *Conversation) bool { return r.Page == other.Page })
	}
	for _, other := range all {
		if !isRemoved(other) && slices.ContainsFunc(other.Bases(), isRemoved) {
			return nil, fmt.Errorf("the fork %s has no copy of the turns of %s, and would lose them: remove the fork first", other.ID, c.ID)
		}
	}
	var paths []string
	for _, part := range removed {
		for _, f := range part.Files {
			paths = append(paths, f.Path)
			for _, side := range f.Side { // a cleanup may have taken some of these before the transcript
				paths = append(paths, side, trash.KeptPath(side))
			}
		}
	}
	if c.Session { // its directories have all else that is in sessions/
		paths = slices.DeleteFunc(paths, func(name string) bool { return sessionDir(name) != "" })
		for _, name := range c.Sessions() {
			paths = append(paths, "sessions/"+name)
		}
	}
	slices.Sort(paths)
	return slices.DeleteFunc(slices.Compact(paths), func(name string) bool { return tree.lacksFile(ctx, name) }), nil
}

// lacksFile reports whether a path is in files/, and names nothing.
func (t *Tree) lacksFile(ctx context.Context, name string) bool {
	name, inFiles := strings.CutPrefix(name, "files/")
	if !inFiles {
		return false
	}
	tree, err := t.repo.Files()
	if err == nil {
		_, err = tree.Find(ctx, name)
	}
	return errors.Is(err, fs.ErrNotExist)
}
