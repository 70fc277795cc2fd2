// Package agents installs real coding agents from npm, for the benchmark and
// the interoperability tests, and runs them cut off from the network and from
// the user's own files.
package agents

import (
	"context"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"slices"
	"strings"
)

// An Agent is a pinned set of npm packages.
type Agent struct {
	name     string
	packages []string
	// program is below node_modules. Install scripts never run, so it names the
	// platform's binary where such a script would have put a launcher in place.
	program string
}

var platform = runtime.GOOS + "-" + strings.Replace(runtime.GOARCH, "amd64", "x64", 1)

// The agents that agentfs is tested with. The program of OhMyPi is bun.
var (
	OhMyPi = Agent{"oh-my-pi", []string{"@oh-my-pi/pi-coding-agent@18.2.3", "bun@1.5.0"},
		"@oven/bun-" + strings.Replace(platform, "arm64", "aarch64", 1) + "/bin/bun"}
	Codex   = Agent{"codex", []string{"@openai/codex@0.177.3"}, ".bin/codex"}
	Claude  = Agent{"claude", []string{"@anthropic-ai/claude-code@2.1.358"}, "@anthropic-ai/claude-code-" + platform + "/claude"}
	Pi      = Agent{"pi", []string{"@earendil-works/pi-coding-agent@1.11.0"}, ".bin/pi"}
	Gemini  = Agent{"gemini", []string{"@google/gemini-cli@0.72.0"}, ".bin/gemini"}
	Copilot = Agent{"copilot", []string{"@github/copilot@1.0.102"}, "@github/copilot-" + platform + "/copilot"}
	// Ccusage is no agent, but reads their transcripts and counts their tokens.
	Ccusage = Agent{"ccusage", []string{"ccusage@20.0.24"}, ".bin/ccusage"}
)

func (a Agent) String() string { return strings.Join(a.packages, " and ") }

// An Installation is an agent on disk.
type Installation struct {
	Modules string // its node_modules
	Program string
}

// dir has the versions in its name, so that a new pin gets a new installation.
func (a Agent) dir() (string, error) {
	cache, err := os.UserCacheDir()
	name := a.name
	for _, p := range a.packages {
		name += "-" + p[strings.LastIndexByte(p, '@')+1:]
	}
	return filepath.Join(cache, "agentfs", "npm", name), err
}

// Find returns the agent's installation in the user's cache directory, or an
// error if there is none.
func (a Agent) Find() (Installation, error) {
	dir, err := a.dir()
	if err != nil {
		return Installation{}, err
	}
	modules := filepath.Join(dir, "node_modules")
	in := Installation{Modules: modules, Program: filepath.Join(modules, a.program)}
	_, err = os.Stat(in.Program)
	return in, err
}

// Install is Find, after downloading the agent if need be.
func (a Agent) Install(ctx context.Context) (Installation, error) {
	if in, err := a.Find(); err == nil {
		return in, nil
	}
	dir, err := a.dir()
	if err != nil {
		return Installation{}, err
	}
	// An interrupted download must not look like an installation.
	partial := dir + ".partial"
	if err := os.MkdirAll(partial, 0o700); err != nil {
		return Installation{}, err
	}
	args := append([]string{"install", "--ignore-scripts", "--no-audit", "--no-fund", "--prefix", partial}, a.packages...)
	if out, err := exec.CommandContext(ctx, "npm", args...).CombinedOutput(); err != nil {
		return Installation{}, fmt.Errorf("installing %s needs Node.js 20 and npm: %w\n%s", a, err, out)
	}
	if err := os.RemoveAll(dir); err != nil {
		return Installation{}, err
	}
	if err := os.Rename(partial, dir); err != nil {
		return Installation{}, err
	}
	return a.Find()
}

// Isolated returns a command that runs in a network namespace of its own, which
// has only loopback, and inherits nothing of the environment but PATH. Some
// agents look up hosts whatever their settings say. It needs Linux.
func Isolated(ctx context.Context, home string, argv ...string) *exec.Cmd {
	flags := []string{"--net", "--"}
	if os.Geteuid() != 0 {
		flags = slices.Insert(flags, 0, "--map-root-user")
	}
	cmd := exec.CommandContext(ctx, "unshare", append(flags, argv...)...)
	cmd.Env = []string{"HOME=" + home, "PATH=" + os.Getenv("PATH")}
	cmd.Dir = home
	return cmd
}
