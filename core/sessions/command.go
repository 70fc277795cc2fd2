package sessions

import (
	"context"
	"strings"
	"syscall"

	"agentfs/core/store"
)

// maxCommand is above any path's length.
const maxCommand = 8 << 10

// Run carries out one line of "fork <new id>" or "move <cwd>". A blank one does
// nothing, since a command's LF may come in a write of its own.
func (s *Session) Run(ctx context.Context, command string) error {
	command = strings.TrimSpace(strings.TrimPrefix(command, "\ufeff"))
	if command == "" {
		return nil
	}
	at := strings.IndexAny(command, " \t")
	if at > 0 && len(command) <= maxCommand && !strings.ContainsAny(command, "\r\n") {
		switch arg := strings.TrimSpace(command[at:]); command[:at] {
		case "fork":
			_, err := s.Fork(ctx, arg)
			return err
		case "move":
			return s.Move(ctx, arg)
		}
	}
	return store.Errorf(syscall.EINVAL, `%.60q is not one line of "fork <new id>" or "move <cwd>"`, command)
}
