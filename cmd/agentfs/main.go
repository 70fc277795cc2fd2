// Command agentfs mounts and maintains a store of coding agents' sessions.
package main

import (
	"errors"
	"fmt"
	"os"

	"github.com/urfave/cli/v2"
)

// commands lists the commands in the order of the help. See frame.go for what
// each one gets without asking.
func commands() []*cli.Command {
	return []*cli.Command{
		mountCommand(),
		unmountCommand(),
		restartCommand(),
		statusCommand(),
		serviceCommand(),
		newCommand(),
		forkCommand(),
		moveCommand(),
		lsCommand(),
		readCommand(),
		importCommand(),
		adoptCommand(),
		restoreCommand(),
		showCommand(),
		searchCommand(),

		fsckCommand(),
		gcCommand(),
		duCommand(),
		compactCommand(),
		undeleteCommand(),
		backupCommand(),

		completionCommand(),
		versionCommand(),
	}
}

func main() {
	if err := run(os.Args[1:]); err != nil {
		exitWith(err)
	}
}

func exitWith(err error) {
	if !errors.Is(err, errReported) {
		fmt.Fprintln(os.Stderr, "agentfs:", printableLines(err.Error()))
	}
	if errors.As(err, new(usageError)) {
		os.Exit(2)
	}
	os.Exit(1)
}
