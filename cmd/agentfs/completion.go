package main

import (
	"embed"
	"slices"
	"strings"

	"github.com/urfave/cli/v2"

	"agentfs/core/repo"
	"agentfs/core/store"
)

// completeWord starts the command line with which a shell asks for candidates:
// the words before the cursor follow, then the word under it. Without
// candidates, the shell completes a file name.
const completeWord = "__complete"

//go:embed completions
var completionScripts embed.FS

var completionCommand = &cli.Command{
	Name:      "completion",
	Usage:     "print the completion script for bash, zsh or fish",
	ArgsUsage: "SHELL",
	Description: describe("Completes commands, flags, session ids and paths.",
		`eval "$(agentfs completion bash)"   # in ~/.bashrc`,
		`eval "$(agentfs completion zsh)"    # in ~/.zshrc, after compinit`,
		"agentfs completion fish | source    # in ~/.config/fish/config.fish"),
	Flags: []cli.Flag{ignoredStoreFlag()},
	Action: func(c *cli.Context) error {
		script, err := completionScripts.ReadFile("completions/" + c.Args().First())
		if err != nil {
			return usageErrorf("unknown shell %q: there are scripts for bash, zsh and fish", c.Args().First())
		}
		printRaw(string(script))
		return nil
	},
}

func complete(app *cli.App, before []string, current string) {
	// bash splits --flag=value into three words.
	line := parseLine(app, slices.DeleteFunc(before, func(word string) bool { return word == "=" }))
	for _, word := range candidates(line, current) {
		if strings.HasPrefix(word, current) && printable(word) == word {
			printLine("%s", word)
		}
	}
}

func candidates(line commandLine, current string) []string {
	var words []string
	switch cmd := line.command; {
	case line.pending != "":
		if strings.TrimLeft(line.pending, "-") == "session" {
			return sessionIDs(line)
		}
	case strings.HasPrefix(current, "-") && !line.ended:
		for _, flag := range cmd.VisibleFlags() {
			words = append(words, "--"+flag.Names()[0])
		}
		words = append(words, "--help")
	case len(line.args) > 0:
	case len(cmd.Subcommands) > 0:
		for _, sub := range cmd.VisibleCommands() {
			words = append(words, sub.Name)
		}
	case cmd.ArgsUsage == "SHELL":
		return []string{"bash", "fish", "zsh"}
	case strings.HasPrefix(cmd.ArgsUsage, "ID"):
		return sessionIDs(line)
	}
	return words
}

func sessionIDs(line commandLine) []string {
	dir, _ := store.DefaultDir()
	for i, word := range line.flags {
		if value, ok := strings.CutPrefix(word, "--store="); ok {
			dir = value
		} else if word == "--store" && i+1 < len(line.flags) {
			dir = line.flags[i+1]
		}
	}
	if dir != "" {
		dir, _ = absolutePath(dir)
	}
	r, err := repo.Open(dir, store.Options{ReadOnly: true})
	if err != nil {
		return nil
	}
	defer r.Close()
	entries, _ := r.Sessions.List()
	var ids []string
	for _, e := range entries {
		ids = append(ids, e.Name)
	}
	return ids
}
