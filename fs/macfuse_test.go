package fs

import (
	"os"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func TestMacFUSENeedsItsKernelExtension(t *testing.T) {
	root := t.TempDir()
	install := func(name, script string) {
		path := filepath.Join(root, name)
		require.NoError(t, os.MkdirAll(filepath.Dir(path), 0o700))
		require.NoError(t, os.WriteFile(path, []byte("#!/bin/sh\n"+script), 0o700))
	}
	assert.Regexp(t, `(?s)not installed.*kernel extension.*FUSE-T.*import, search, show and resume work`, checkMacFUSE(root))

	install(macFUSEResources+"/mount_macfuse", "")
	install(macFUSEResources+"/load_macfuse", "exit 1")
	assert.Regexp(t, `(?s)did not load.*System Settings.*FSKit.*import, search, show and resume work`, checkMacFUSE(root))

	install(macFUSEResources+"/load_macfuse", "exit 0")
	assert.NoError(t, checkMacFUSE(root))

	install(macFUSEResources+"/load_macfuse", "exit 1")
	install(macFUSEDevice, "")
	assert.NoError(t, checkMacFUSE(root), "an extension that is loaded is not loaded again")
}
