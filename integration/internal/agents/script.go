package agents

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"path/filepath"
)

// A Script is JavaScript that drives oh-my-pi's code under bun. Its argument is
// oh-my-pi's node_modules, and it answers each line of JSON on its standard
// input with one on its standard output.
type Script[Job, Reply any] struct {
	cmd     *exec.Cmd
	stdin   io.WriteCloser
	replies *json.Decoder
}

// StartScript saves source in home and runs it, isolated, with the bun of omp.
func StartScript[Job, Reply any](ctx context.Context, omp Installation, home string, source []byte) (*Script[Job, Reply], error) {
	path := filepath.Join(home, "script.mjs")
	if err := errors.Join(os.MkdirAll(home, 0o700), os.WriteFile(path, source, 0o600)); err != nil {
		return nil, err
	}
	cmd := Isolated(ctx, home, omp.Program, "--no-install", path, omp.Modules)
	cmd.Stderr = os.Stderr
	stdin, inErr := cmd.StdinPipe()
	stdout, outErr := cmd.StdoutPipe()
	if err := errors.Join(inErr, outErr, cmd.Start()); err != nil {
		return nil, err
	}
	return &Script[Job, Reply]{cmd, stdin, json.NewDecoder(stdout)}, nil
}

// Do sends a job and waits for its reply.
func (s *Script[Job, Reply]) Do(job Job) (reply Reply, err error) {
	if err = json.NewEncoder(s.stdin).Encode(job); err == nil {
		err = s.replies.Decode(&reply)
	}
	if err != nil {
		err = fmt.Errorf("bun gave no reply: %w", err)
	}
	return reply, err
}

// Close ends the script's input and waits for it to exit.
func (s *Script[Job, Reply]) Close() error { return errors.Join(s.stdin.Close(), s.cmd.Wait()) }
