// Command agentfs mounts and maintains a store of coding agents' sessions.
package main

import (
	"cmp"
	"errors"
	"fmt"
	"os"
	"slices"

	"github.com/urfave/cli/v2"
)

// commands lists the commands in the order of the help. See frame.go for what
// each one gets without asking.
func commands() []*cli.Command {
	return slices.Concat(
		group("Read your history",
			importCommand,
			searchCommand,
			lsCommand,
			showCommand,
			resumeCommand,
			usageCommand,
		),
		group("Mount the store",
			mountCommand,
			unmountCommand,
			restartCommand,
			statusCommand,
			serviceCommand,
		),
		group("Move an agent into the store, and back",
			adoptCommand,
			restoreCommand,
		),
		group("Remove and recover",
			rmCommand,
			undeleteCommand,
			gcCommand,
			redactCommand,
			backupCommand,
		),
		group("Maintain the store",
			fsckCommand,
			duCommand,
			compactCommand,
		),
		group("Work with sessions/",
			newCommand,
			forkCommand,
			moveCommand,
			readCommand,
		),
		group("Set up",
			completionCommand,
			versionCommand,
		),
	)
}

func group(task string, commands ...*cli.Command) []*cli.Command {
	for _, cmd := range commands {
		cmd.Category = task
	}
	return commands
}

func main() {
	err := run(os.Args[1:])
	if err == nil || errors.Is(err, errReported) {
		err = cmp.Or(outputErr, err)
	}
	if err == nil {
		return
	}
	if !errors.Is(err, errReported) {
		fmt.Fprintln(os.Stderr, "agentfs:", printableLines(err.Error()))
	}
	if errors.As(err, new(usageError)) {
		os.Exit(2)
	}
	os.Exit(1)
}
