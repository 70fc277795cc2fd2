package main

import (
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/urfave/cli/v2"
)

// commandLine is a command line sorted by kind. urfave/cli stops reading flags
// at the first argument, and knows a command's flags only after its name.
type commandLine struct {
	command *cli.Command // the innermost one named so far
	names   []string     // the command and its subcommand
	flags   []string     // with their values
	args    []string
	pending string // a last flag that lacks its value
	ended   bool   // "--" has been seen
	help    bool
}

func parseLine(app *cli.App, words []string) commandLine {
	l := commandLine{command: &cli.Command{Flags: app.Flags, Subcommands: app.Commands}}
	for _, word := range words {
		atStart := len(l.names) == 0 && len(l.args) == 0
		switch {
		case l.pending != "":
			l.flags, l.pending = append(l.flags, word), ""
		case l.ended:
			l.addWord(word)
		case word == "--":
			l.ended = true
		case word == "--help", word == "-help", word == "-h", word == "help" && atStart:
			l.help = true
		case word == "--version" && atStart:
			l.addWord("version")
		case len(word) > 1 && word[0] == '-':
			l.flags = append(l.flags, word)
			if takesValue(l.command, strings.TrimLeft(word, "-")) {
				l.pending = word
			}
		default:
			l.addWord(word)
		}
	}
	return l
}

func (l *commandLine) addWord(word string) {
	if sub := l.command.Command(word); sub != nil && len(l.args) == 0 {
		l.command, l.names = sub, append(l.names, word)
	} else {
		l.args = append(l.args, word)
	}
}

// canonical returns the line in the order that urfave/cli reads.
func (l *commandLine) canonical() []string {
	start := slices.Concat([]string{"agentfs"}, l.names)
	switch {
	case len(l.command.Subcommands) > 0 && len(l.args) > 0: // an unknown command, whose flags are unknown too
		return append(start, "--", l.args[0])
	case l.help:
		return append(start, "--help")
	}
	return slices.Concat(start, l.flags, []string{"--"}, l.args)
}

// takesValue also looks at the subcommands, since a flag may come before its command.
func takesValue(cmd *cli.Command, name string) bool {
	if flag := findFlag(cmd.Flags, name); flag != nil {
		return flag.TakesValue()
	}
	return slices.ContainsFunc(cmd.Subcommands, func(sub *cli.Command) bool { return takesValue(sub, name) })
}

// refuseEmptyArg returns a check that argument i, if it is given, is not empty. An unset
// shell variable must not select a default.
func refuseEmptyArg(i int, name string) cli.BeforeFunc {
	return func(c *cli.Context) error {
		if c.NArg() > i && c.Args().Get(i) == "" {
			return misuse(c, "%s is empty", name)
		}
		return nil
	}
}

// absolutePath also expands ~, which shells leave in --flag=~/a.
func absolutePath(name string) (string, error) {
	if !strings.HasPrefix(name+"/", "~/") {
		return filepath.Abs(name)
	}
	home, err := os.UserHomeDir()
	return filepath.Join(home, name[1:]), err
}

func findFlag(flags []cli.Flag, name string) cli.DocGenerationFlag {
	for _, flag := range flags {
		if flag, ok := flag.(cli.DocGenerationFlag); ok && slices.Contains(flag.Names(), name) {
			return flag
		}
	}
	return nil
}
