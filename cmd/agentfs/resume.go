package main

import (
	"fmt"
	"os"
	"os/exec"
	"syscall"

	"github.com/urfave/cli/v2"

	"agentfs/core/history"
	"agentfs/core/repo"
	"agentfs/core/resume"
	"agentfs/core/store"
)

var resumeCommand = &cli.Command{
	Name:      "resume",
	Usage:     "continue a conversation in its agent, also after the agent has deleted it",
	ArgsUsage: "ID",
	Description: describe("Puts back the files that the agent lacks, and runs it in the conversation's directory.\n"+idHelp,
		"agentfs resume a74d9810", "agentfs resume --cwd ~/src/renamed-app a74d9810"),
	Flags: []cli.Flag{
		&cli.StringFlag{Name: "cwd", Usage: "resume in `DIR`, as when the project has moved", TakesFile: true},
		&cli.BoolFlag{Name: "print", Usage: "put the files back, and print the agent's command instead of running it"},
	},
	Action: resumeConversation,
}

func resumeConversation(c *cli.Context) (err error) {
	var dir string
	if c.IsSet("cwd") {
		if c.String("cwd") == "" {
			return usageErrorf("--cwd is empty")
		}
		if dir, err = absolutePath(c.String("cwd")); err != nil {
			return err
		}
	}
	var plan resume.Plan
	err = withConversation(c, store.Options{ReadOnly: true}, func(r *repo.Repo, found *history.Conversation) (err error) {
		plan, err = resume.Prepare(c.Context, r, found, dir)
		return err
	})
	if err != nil {
		return err
	}
	if plan.Restored > 0 {
		printNote("put back %s", plural(plan.Restored, "file"))
	}
	for _, note := range plan.Notes {
		printNote("%s", note)
	}
	if !c.Bool("print") {
		return runAgent(plan)
	}
	out, flush := guardedStdout()
	if _, err := fmt.Fprintln(out, plan); err != nil {
		return err
	}
	return flush()
}

// runAgent replaces this process, so that the agent gets the terminal and its signals.
func runAgent(plan resume.Plan) error {
	last := len(plan.Commands) - 1
	program, err := exec.LookPath(plan.Commands[last][0])
	if err != nil {
		return fmt.Errorf("%w\nOnce it is installed, run: %s", err, plan)
	}
	if err := os.Chdir(plan.Dir); err != nil {
		return err
	}
	if err := os.Setenv("PWD", plan.Dir); err != nil {
		return err
	}
	for _, command := range plan.Commands[:last] {
		cmd := exec.Command(program, command[1:]...)
		cmd.Stdout, cmd.Stderr = os.Stderr, os.Stderr
		if err := cmd.Run(); err != nil {
			return fmt.Errorf("%s: %w", cmd, err)
		}
	}
	return syscall.Exec(program, plan.Commands[last], os.Environ())
}
