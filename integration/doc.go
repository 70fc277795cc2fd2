// Package integration tests the built binary through real mounts, with real tools.
package integration
