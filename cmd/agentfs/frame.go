package main

import (
	"fmt"
	"math"
	"slices"
	"strings"

	"github.com/urfave/cli/v2"

	"agentfs/fs/service"
)

// A command is a cli.Command with a Name, a Usage, a Description made by
// describe, and an Action or Subcommands. The frame gives it --store, checks
// the number of its arguments against ArgsUsage ("ID [NEW]", "FILE..."), and
// prints the error that it returns. That exits with 1, or with 2 if it came
// from usageErrorf.

// errReported ends a command with exit code 1 and no further message.
var errReported = service.ErrReported

type usageError struct{ error }

// usageErrorf reports a command line that is wrong whatever the store holds.
func usageErrorf(format string, args ...any) error {
	return usageError{fmt.Errorf(format, args...)}
}

// describe makes a command's Description.
func describe(text string, examples ...string) string {
	return text + "\n\nExample:\n  " + strings.Join(examples, "\n  ")
}

// helpTemplate keeps the groups of commands in their order, which urfave/cli's own would sort.
const helpTemplate = `agentfs: {{.Usage}}

Usage: agentfs COMMAND [FLAGS] [ARGUMENTS]
{{$group := ""}}{{range .VisibleCommands}}{{if ne .Category $group}}{{$group = .Category}}
{{$group}}:
{{end}}   {{printf "%-10s" .Name}}  {{.Usage}}
{{end}}
Flags of every command:{{range .VisibleFlags}}
   {{.}}{{end}}

{{.Description}}
`

func newApp() *cli.App {
	app := &cli.App{
		Name:  "agentfs",
		Usage: "a filesystem for what coding agents store",
		Description: describe("Flags go before or after a command and its arguments; -- ends them.\n"+
			"The exit code is 0, 1 for a failure, or 2 for misuse.",
			"agentfs mount --daemon ~/agentfs", "agentfs help mount"),
		Flags:                     []cli.Flag{storeFlag(defaultStoreHelp)},
		Commands:                  commands(),
		CustomAppHelpTemplate:     helpTemplate,
		HideHelpCommand:           true,
		DisableSliceFlagSeparator: true,
		OnUsageError:              onUsageError,
		ExitErrHandler:            func(*cli.Context, error) {}, // main exits
		Action:                    needCommand,
	}
	for _, cmd := range app.Commands {
		equip(cmd)
	}
	return app
}

func run(args []string) error {
	app := newApp()
	if len(args) > 1 && args[0] == completeWord {
		complete(app, args[1:len(args)-1], args[len(args)-1])
		return nil
	}
	line := parseLine(app, args)
	if line.pending != "" {
		return usageErrorf("%s needs a value", line.pending)
	}
	return app.Run(line.canonical())
}

func equip(cmd *cli.Command) {
	cmd.OnUsageError = onUsageError
	cmd.HideHelpCommand = true // or an argument "help" or "h" would be taken for it
	if findFlag(cmd.Flags, "store") == nil {
		cmd.Flags = append(cmd.Flags, storeFlag(defaultStoreHelp))
	}
	for _, sub := range cmd.Subcommands {
		equip(sub)
	}
	action := cmd.Action
	if action == nil {
		cmd.Action = needCommand
		return
	}
	cmd.CustomHelpTemplate = cli.CommandHelpTemplate
	cmd.Action = func(c *cli.Context) error {
		if err := checkArgs(c); err != nil {
			return err
		}
		return action(c)
	}
}

func checkArgs(c *cli.Context) error {
	names := strings.Fields(c.Command.ArgsUsage)
	required := slices.DeleteFunc(slices.Clone(names), func(name string) bool { return name[0] == '[' })
	most := len(names)
	if strings.Contains(c.Command.ArgsUsage, "...") {
		most = math.MaxInt
	}
	switch n := c.NArg(); {
	case n < len(required):
		return misuse(c, "missing %s", required[n])
	case n > most:
		return misuse(c, "unexpected argument %q", c.Args().Get(most))
	}
	return nil
}

func needCommand(c *cli.Context) error {
	if c.Args().Present() {
		return misuse(c, "unknown command %q", c.Args().First())
	}
	var names []string
	for _, cmd := range c.Command.VisibleCommands() {
		names = append(names, cmd.Name)
	}
	return misuse(c, "missing a command: %s", strings.Join(names, ", "))
}

func onUsageError(c *cli.Context, err error, _ bool) error { return misuse(c, "%v", err) }

// misuse is usageErrorf with a pointer to the command's help.
func misuse(c *cli.Context, format string, args ...any) error {
	return usageErrorf("%s\nSee '%s --help'.", fmt.Sprintf(format, args...), c.Command.HelpName)
}
