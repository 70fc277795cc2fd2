//go:build vm

package vm

import (
	"cmp"
	"fmt"
	"os"
	"regexp"
	"strconv"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

const (
	transcript = `{"type":"user","uuid":"u1","parentUuid":null,"sessionId":"11111111-1111-4111-8111-111111111111","cwd":"/srv/shop","timestamp":"2026-03-04T10:00:00Z","message":{"role":"user","content":"Why is the checkout button hidden? My key is sk-leaked-123"}}`
	// asAgent gives the user a conversation of Claude Code.
	asAgent = `mkdir -p ~/.claude/projects/-srv-shop; echo '` + transcript + "' > ~/.claude/projects/-srv-shop/11111111-1111-4111-8111-111111111111.jsonl\n"

	// writer appends numbered lines to $1 until a write fails or "stop" exists. It
	// records in $2 the last line that was accepted.
	writer = `cat > writer.sh <<-'END'
		n=0
		while [ ! -e ~/stop ] && echo "{\"n\":$((n + 1))}" >> "$1"; do n=$((n + 1)); echo $n >> "$2"; sleep 0.02; done
	END
	`
	// hasAllLines waits for the merge of what was written while the mount was down.
	hasAllLines = `has_all_lines() {
		seq -f '{"n":%g}' "$(tail -n 1 "$2")" > want
		for try in $(seq 100); do if cmp -s -n "$(wc -c < want)" want "$1"; then break; fi; sleep 0.2; done
		cmp -n "$(wc -c < want)" want "$1"
	}
	`
)

// TestWorkstation's steps share one guest, and follow on from each other.
func TestWorkstation(t *testing.T) {
	g := boot(t)
	for _, step := range []struct {
		name string
		run  func(*testing.T, *guest)
	}{
		{"Guide", guide},
		{"UpgradeUnderSystemd", upgradeUnderSystemd},
		{"RebootUnderAWriter", rebootUnderAWriter},
		{"SocketRemoved", socketRemoved},
		{"SharedMmap", sharedMmap},
		{"StuckMountAtLogin", stuckMountAtLogin},
		{"Uninstall", uninstall},
	} {
		require.True(t, t.Run(step.name, func(t *testing.T) { step.run(t, g) }))
	}
}

func guide(t *testing.T, g *guest) {
	text, err := os.ReadFile("../../docs/guide.md")
	require.NoError(t, err)
	printed := g.user.run(t, asAgent)
	for _, block := range regexp.MustCompile("(?s)```sh\n(.*?)```").FindAllStringSubmatch(string(text), -1) {
		printed += g.user.run(t, block[1])
	}
	for _, want := range []string{"Why is the checkout button hidden?", "Put back files/claude-projects/-srv-shop", "\nleak\n"} {
		assert.Contains(t, printed, want)
	}
	g.user.run(t, `rm -rf ~/.claude ~/.local ~/.cache ~/agentfs ~/backup`)
}

// The last release's service is replaced while one file is held open and another is reopened.
func upgradeUnderSystemd(t *testing.T, g *guest) {
	g.build(t, `mkdir "$1/source"; git archive 2fdb069 | tar -xC "$1/source"; cd "$1/source"; go build -o ../released ./cmd/agentfs`)
	g.root.run(t, `install /share/released /usr/local/bin/agentfs`)
	g.user.run(t, asAgent+writer+`agentfs service install ~/agentfs; agentfs adopt claude
		setsid -f bash writer.sh ~/.claude/projects/upgrade.jsonl upgrade.count
		setsid -f bash -c 'exec 3>> ~/.claude/projects/held.jsonl; until [ -e ~/stop ]; do echo 1 >&3; echo 1 >> held.count; sleep 0.05; done'
		until [ -s upgrade.count ] && [ -s held.count ]; do sleep 0.1; done`)
	g.root.run(t, `install /share/agentfs /usr/local/bin/agentfs`)
	g.user.run(t, hasAllLines+`old=$(agentfs status --json | jq '.mounts[0].pid')
		agentfs restart; sleep 1; touch stop
		while kill -0 $old 2>/dev/null; do sleep 0.2; done
		sleep 2
		has_all_lines ~/.claude/projects/upgrade.jsonl upgrade.count
		cmp held.count ~/.claude/projects/held.jsonl
		test "$(systemctl --user show -P MainPID 'agentfs-*')" = "$(agentfs status --json | jq '.mounts[0].pid')"
		rm stop; agentfs service install ~/agentfs`)
}

func rebootUnderAWriter(t *testing.T, g *guest) {
	g.user.run(t, `echo 'ls ~/.claude/projects/-srv-shop > ~/seen-at-login 2>&1' > ~/.bash_profile
		echo '. ~/.profile' >> ~/.bash_profile
		setsid -f bash writer.sh ~/.claude/projects/reboot.jsonl reboot.count
		until [ -s reboot.count ]; do sleep 0.1; done`)
	g.reboot(t)
	g.login(t)
	assert.Equal(t, "11111111-1111-4111-8111-111111111111.jsonl\n", g.user.run(t, `cat seen-at-login`))
	g.user.run(t, hasAllLines+`has_all_lines ~/.claude/projects/reboot.jsonl reboot.count; agentfs status`)
}

func socketRemoved(t *testing.T, g *guest) {
	assert.Contains(t, g.user.run(t, `rm -rf /tmp/agentfs-$UID ~/.local/state/agentfs/run; agentfs status`), "in-place, served")
	g.user.run(t, `exec 3>> ~/.claude/projects/open.jsonl; agentfs restart 3>&-; echo {} >&3; exec 3>&-`)
}

func sharedMmap(t *testing.T, g *guest) {
	assert.Equal(t, "wal\n2\nmapped\n", g.user.run(t, `cd ~/agentfs/files
		sqlite3 state.sqlite 'pragma journal_mode=wal; create table t(n); insert into t values (1), (2)'
		sqlite3 state.sqlite 'select count(*) from t'
		echo ------ > plain
		python3 -c 'import mmap; f = open("plain", "r+b"); m = mmap.mmap(f.fileno(), 0); m[:6] = b"mapped"; m.close()'
		cat plain`))
}

// A program that never mounts stands for a mount that is stuck.
func stuckMountAtLogin(t *testing.T, g *guest) {
	g.root.run(t, `rm /usr/local/bin/agentfs; printf '#!/bin/sh\ntrap "" TERM; [ $1 != mount ] || sleep 600\n' > /usr/local/bin/agentfs; chmod +x /usr/local/bin/agentfs`)
	g.reboot(t)
	g.login(t)
	waited := g.root.run(t, `eval "$(systemctl show -p InactiveExitTimestampMonotonic -p ActiveEnterTimestampMonotonic user@1000)"
		echo $(((ActiveEnterTimestampMonotonic - InactiveExitTimestampMonotonic) / 1000000))`)
	t.Logf("the login waited %d s for the user's services", number(t, waited))
	assert.Less(t, number(t, waited), 30, "systemd's default is 90")
	g.root.run(t, `install /share/agentfs /usr/local/bin/agentfs`)
	g.user.run(t, `agentfs restart; agentfs status`)
}

func uninstall(t *testing.T, g *guest) {
	assert.Regexp(t, `(?s)\.claude/projects.*agentfs restore`, g.user.run(t, `agentfs service uninstall ~/agentfs`))
	assert.Empty(t, g.user.run(t, `grep agentfs /proc/mounts || true`))
}

// A suspend fails if the kernel freezes a FUSE daemon while a program waits for its
// answer. No daemon can prevent that, so the measure is bindfs.
func TestSuspend(t *testing.T) {
	const rounds = 24
	g := boot(t)
	g.root.run(t, `echo freezer > /sys/power/pm_test; echo 1500 > /sys/power/pm_freeze_timeout
		echo 0 > /sys/module/suspend/parameters/pm_test_delay`)
	g.user.run(t, `agentfs mount --daemon ~/agentfs; mkdir plain bound; bindfs --no-allow-other plain bound`)
	failures := func(load string) int {
		g.user.run(t, `rm -f stop; setsid -f bash -c 'until [ -e ~/stop ]; do `+load+`; done; rm ~/stop'`)
		defer g.user.run(t, `touch stop; while [ -e stop ]; do sleep 0.1; done`)
		return number(t, g.root.run(t, fmt.Sprintf(`failed=0
			for round in $(seq %d); do sleep 0.3; echo freeze 2>/dev/null > /sys/power/state || failed=$((failed + 1)); done
			echo $failed`, rounds)))
	}
	assert.Zero(t, failures(`sleep 0.1`), "with idle mounts")
	for name, load := range map[string]string{
		"an append every 0.1 s": `echo {} >> %s/a.jsonl; sleep 0.1`,
		"appends with no pause": `echo {} >> %s/b.jsonl`,
	} {
		ours, theirs := failures(fmt.Sprintf(load, "agentfs/files")), failures(fmt.Sprintf(load, "bound"))
		t.Logf("%s: of %d suspends, %d failed with agentfs and %d with bindfs", name, rounds, ours, theirs)
		assert.LessOrEqual(t, ours, theirs+rounds/3, "%s: more than chance explains", name)
	}
}

// kernelTests are the tests of integration/ that depend most on the kernel's version.
const kernelTests = `CanBeKilled|Mapping|BirthTimes|PageCache|AnIdleFileThatGrows`

// TestOnLinux61 runs them, or those that $AGENTFS_VM_TESTS matches.
func TestOnLinux61(t *testing.T) {
	g := boot(t)
	g.build(t, `go test -c -o "$1/tests" ./integration; cp -r integration/testdata "$1/"`)
	printed := g.root.run(t, `cp -r /share/tests /share/testdata .
		AGENTFS_TEST_BINARY=/usr/local/bin/agentfs ./tests -test.v -test.parallel 2 -test.run '`+cmp.Or(os.Getenv("AGENTFS_VM_TESTS"), kernelTests)+`'`)
	assert.Contains(t, printed, "--- PASS")
	t.Log(strings.Join(regexp.MustCompile(`(?m)^--- .*`).FindAllString(printed, -1), "\n"))
}

func number(t *testing.T, text string) int {
	t.Helper()
	n, err := strconv.Atoi(strings.TrimSpace(text))
	require.NoError(t, err)
	return n
}
