//go:build vm

package vm

import (
	"bufio"
	"crypto/sha256"
	"fmt"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"agentfs/integration/harness"
)

// guest is a running virtual machine with no network. It sees dir/share as /share.
type guest struct {
	dir        string
	root, user *console
	scripts    int
}

// image returns the directory of the guest's files, and builds them once for each
// version of the script.
func image(t *testing.T) string {
	t.Helper()
	script, err := os.ReadFile("build-guest")
	require.NoError(t, err)
	cache, err := os.UserCacheDir()
	require.NoError(t, err)
	dir := filepath.Join(cache, "agentfs", fmt.Sprintf("vm-%.4x", sha256.Sum256(script)))
	if _, err := os.Stat(filepath.Join(dir, "disk.img")); err != nil {
		host(t, ".", `./build-guest "$1"`, dir)
	}
	return dir
}

// host runs a script outside the guest.
func host(t *testing.T, dir, script string, args ...string) {
	t.Helper()
	cmd := exec.Command("sh", append([]string{"-ec", script, "sh"}, args...)...)
	cmd.Dir, cmd.Env = dir, append(os.Environ(), "CGO_ENABLED=0")
	out, err := cmd.CombinedOutput()
	require.NoError(t, err, "%s", out)
}

// boot starts a guest on a fresh disk, with this checkout's agentfs installed, and logs in.
func boot(t *testing.T) *guest {
	t.Helper()
	files := image(t)
	dir, err := os.MkdirTemp("", "agentfs-vm-") // a test's name is too long for a socket's address
	require.NoError(t, err)
	t.Cleanup(func() { require.NoError(t, os.RemoveAll(dir)) })
	g := &guest{dir: dir}
	host(t, dir, `mkdir -m 755 share; cp --sparse=always "$1/disk.img" .`, files)
	g.build(t, `go build -o "$1/agentfs" ./cmd/agentfs`)

	qemu := exec.Command("qemu-system-x86_64", "-accel", "tcg", "-cpu", "max", "-smp", "2", "-m", "2048",
		"-nic", "none", "-display", "none", "-monitor", "none", "-vga", "none",
		"-kernel", files+"/vmlinuz", "-initrd", files+"/initrd", "-append", "console=ttyS0 root=/dev/vda rw mitigations=off quiet",
		"-drive", "file=disk.img,format=raw,if=virtio,cache=unsafe",
		"-virtfs", "local,path=share,mount_tag=share,security_model=none,readonly=on",
		"-serial", "file:console.log", "-serial", "unix:root.sock,server=on,wait=off", "-serial", "unix:user.sock,server=on,wait=off")
	qemu.Dir, qemu.Stderr = dir, os.Stderr
	require.NoError(t, qemu.Start())
	t.Cleanup(func() {
		_ = qemu.Process.Kill()
		_ = qemu.Wait()
		if t.Failed() {
			log, _ := os.ReadFile(filepath.Join(dir, "console.log"))
			t.Logf("the guest's console:\n%s", log[max(0, len(log)-4000):])
		}
	})
	g.root, g.user = g.connect(t, "root.sock"), g.connect(t, "user.sock")
	g.awaitBoot(t)
	g.root.run(t, `install /share/agentfs /usr/local/bin/`)
	g.login(t)
	return g
}

// build runs a script in the checkout, with the shared directory as $1.
func (g *guest) build(t *testing.T, script string) {
	t.Helper()
	host(t, harness.Checkout(t), script, filepath.Join(g.dir, "share"))
}

func (g *guest) awaitBoot(t *testing.T) {
	t.Helper()
	g.root.await(t, ":/# ")
	g.user.await(t, "login: ")
}

// login returns when the user's first shell has started.
func (g *guest) login(t *testing.T) {
	t.Helper()
	g.user.send(t, "me")
	g.user.await(t, "me@guest")
}

func (g *guest) reboot(t *testing.T) {
	t.Helper()
	g.root.send(t, "systemctl reboot; exit")
	harness.Eventually(t, "the guest has shut down", func() bool {
		log, _ := os.ReadFile(filepath.Join(g.dir, "console.log"))
		return strings.Count(string(log), "reboot: Restarting") > g.root.reboots
	})
	g.root.reboots++
	g.awaitBoot(t)
}

// console is a shell on one of the guest's serial ports.
type console struct {
	guest   *guest
	conn    net.Conn
	reader  *bufio.Reader
	reboots int
}

func (g *guest) connect(t *testing.T, socket string) *console {
	t.Helper()
	c := &console{guest: g}
	harness.Eventually(t, "QEMU listens", func() bool {
		c.conn, _ = net.Dial("unix", filepath.Join(g.dir, socket))
		return c.conn != nil
	})
	t.Cleanup(func() { c.conn.Close() })
	c.reader = bufio.NewReader(c.conn)
	return c
}

func (c *console) send(t *testing.T, line string) {
	t.Helper()
	_, err := fmt.Fprintln(c.conn, line)
	require.NoError(t, err)
}

// await returns what was printed before marker.
func (c *console) await(t *testing.T, marker string) string {
	t.Helper()
	require.NoError(t, c.conn.SetReadDeadline(time.Now().Add(20*time.Minute)))
	var printed strings.Builder
	for !strings.HasSuffix(printed.String(), marker) {
		b, err := c.reader.ReadByte()
		require.NoError(t, err, "waiting for %q after:\n%s", marker, &printed)
		if b != '\r' {
			printed.WriteByte(b)
		}
	}
	return strings.TrimSuffix(printed.String(), marker)
}

// run fails the test if any command of the script fails. It returns both output streams.
func (c *console) run(t *testing.T, script string) string {
	t.Helper()
	c.guest.scripts++
	name := strconv.Itoa(c.guest.scripts) + ".sh"
	require.NoError(t, os.WriteFile(filepath.Join(c.guest.dir, "share", name), []byte("cd\n"+script), 0o644))
	// The output goes through a file, so that no program sees a terminal and none that
	// stays in the background is waited for. The quotes keep the markers out of the echo of this line.
	c.send(t, `(out=/tmp/output-$UID; : >$out; echo BE''GIN; bash -e -o pipefail /share/`+name+
		` </dev/null >>$out 2>&1 & tail -n +1 -f -s 0.1 --pid $! $out; wait $!; echo EX''IT=$?)`)
	c.await(t, "BEGIN\n")
	printed := c.await(t, "EXIT=")
	require.Equal(t, "0", c.await(t, "\n"), "%s\nprinted:\n%s", script, printed)
	return printed
}
