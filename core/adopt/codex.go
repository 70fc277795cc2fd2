package adopt

import (
	"fmt"
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"

	"agentfs/core/agents"
)

// repointCodex makes Codex's index name the sessions of files/name by way of
// dir, which stays right wherever they are kept.
//
// When Codex resumes a session it records the path with links resolved, and from
// then on trusts only that. Once dir leads elsewhere, it would lose the session,
// or go on writing to a copy that the user has been told to remove.
//
// A failure is only a warning: nothing about another program's database may
// keep the user from their files.
func repointCodex(dir Dir, name string, warn func(string)) {
	if name == "" || !slices.Contains(agents.Codex.Dirs, filepath.Base(dir.Path)) {
		return
	}
	update := fmt.Sprintf("UPDATE threads SET rollout_path = %[1]s || substr(rollout_path, instr(rollout_path, %[2]s) + length(%[2]s)) "+
		"WHERE instr(rollout_path, %[2]s) AND instr(rollout_path, %[1]s) != 1;", sqlText(dir.Path+"/"), sqlText("/files/"+name+"/"))
	for _, index := range codexIndexes(dir) {
		out, err := exec.Command("sqlite3", "-init", os.DevNull, "-cmd", ".timeout 10000", index, update).CombinedOutput()
		if err != nil {
			warn(fmt.Sprintf("Codex may still look for sessions in files/%s of the old mount, because its index could not be updated (%s). "+
				"Before you start Codex, open %s with sqlite3 and run: %s", name, strings.TrimSpace(err.Error()+" "+string(out)), index, update))
		}
	}
}

// codexIndexes returns absolute paths, which sqlite3 cannot take for options.
func codexIndexes(dir Dir) (paths []string) {
	homes := []string{filepath.Dir(dir.Path)}
	if home := os.Getenv("CODEX_SQLITE_HOME"); filepath.IsAbs(home) {
		homes = append(homes, home)
	}
	for _, home := range homes {
		names, _ := fs.Glob(os.DirFS(home), "state_*.sqlite")
		for _, name := range names {
			paths = append(paths, filepath.Join(home, name))
		}
	}
	return paths
}

func sqlText(text string) string { return "'" + strings.ReplaceAll(text, "'", "''") + "'" }
