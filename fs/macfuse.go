package fs

import (
	"context"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"time"
)

const (
	macFUSEResources = "/Library/Filesystems/macfuse.fs/Contents/Resources"
	// macFUSEDevice exists while the kernel extension is loaded.
	macFUSEDevice = "/dev/macfuse0"

	kernelExtensionAdvice = "Mounting needs macFUSE's kernel extension: its FSKit back end and FUSE-T do not work.\n" +
		"import, search, show and resume work without it"
)

// checkMacFUSE loads macFUSE's kernel extension if need be. Its paths are below root.
func checkMacFUSE(root string) error {
	resources, device := filepath.Join(root, macFUSEResources), filepath.Join(root, macFUSEDevice)
	if _, err := os.Stat(filepath.Join(resources, "mount_macfuse")); err != nil {
		return fmt.Errorf("macFUSE is not installed: run `brew install --cask macfuse`.\n%s", kernelExtensionAdvice)
	}
	if _, err := os.Stat(device); err == nil {
		return nil
	}
	ctx, cancel := context.WithTimeout(context.Background(), 15*time.Second)
	defer cancel()
	if err := exec.CommandContext(ctx, filepath.Join(resources, "load_macfuse")).Run(); err != nil {
		return fmt.Errorf("macFUSE's kernel extension did not load (%w): allow it in System Settings, Privacy & Security.\n%s", err, kernelExtensionAdvice)
	}
	return nil
}
