// Package interop tests agentfs with the real Codex, Claude Code, pi and
// oh-my-pi. The tests install them from npm, so they have the build tag
// interop, and `make test-interop` runs them.
package interop
