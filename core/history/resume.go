package history

import "strings"

// Resumable reports whether the conversation's agent can resume it. An id from a
// transcript must not act as an option, or as a path.
func (c *Conversation) Resumable() bool {
	id := c.ResumeID
	return id != "" && id[0] != '-' && id[0] != '.' && !strings.Contains(id, "/") && onePlainLine(id)
}
