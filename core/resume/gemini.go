package resume

import (
	"bytes"
	"cmp"
	"encoding/json"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"time"
)

// geminiDestination is in the project that Gemini CLI has for the working directory,
// since it looks in no other. It recognizes a project by its .project_root.
func (p *preparation) geminiDestination(name string) (string, error) {
	const marker = ".project_root"
	cwd, err := filepath.EvalSymlinks(p.Dir)
	if err != nil {
		return "", err
	}
	if !strings.HasPrefix(name, "session-") {
		name = "session-" + name
	}
	// The registry comes first. It outlasts the project's directory, and reserves the names in it.
	registry := geminiRegistry(filepath.Dir(p.dirs[0]))
	project, taken := registry[cwd], map[string]bool{}
	for _, other := range registry {
		taken[other] = true
	}
	entries, _ := os.ReadDir(p.dirs[0]) // it may not exist yet
	for _, e := range entries {
		taken[e.Name()] = true
		if owner, _ := os.ReadFile(filepath.Join(p.dirs[0], e.Name(), marker)); strings.TrimSpace(string(owner)) == cwd {
			project = cmp.Or(project, e.Name())
		}
	}
	if project == "" {
		base := cmp.Or(strings.Trim(strings.ToLower(notAlphanumeric.ReplaceAllString(filepath.Base(cwd), "-")), "-"), "project")
		project = base
		for n := 1; taken[project]; n++ {
			project = fmt.Sprintf("%s-%d", base, n)
		}
	}
	dir := filepath.Join(p.dirs[0], project)
	if !exists(filepath.Join(dir, marker)) {
		err = create(filepath.Join(dir, marker), strings.NewReader(cwd))
	}
	return filepath.Join(dir, "chats", name), err
}

// geminiRegistry maps working directories to the names of their projects.
func geminiRegistry(home string) map[string]string {
	var registry struct{ Projects map[string]string }
	data, _ := os.ReadFile(filepath.Join(home, "projects.json"))
	_ = json.Unmarshal(data, &registry) // Gemini CLI too starts afresh if it is missing or damaged
	return registry.Projects
}

var lastUpdated = regexp.MustCompile(`"lastUpdated"\s*:\s*("[^"]*")`)

// geminiContent returns what to restore at dest. Gemini CLI's cleanup ignores the mtime,
// so the transcript's lastUpdated becomes now.
func (p *preparation) geminiContent(stored *io.SectionReader, dest string) (io.Reader, error) {
	data, err := io.ReadAll(stored)
	// After a project is renamed, its old directory may have turns that were never imported.
	if other := findInProjects(p.dirs[0], filepath.Join("chats", filepath.Base(dest))); err == nil && other != "" {
		var live []byte
		if live, err = os.ReadFile(other); len(live) > len(data) {
			data = live
		}
	}
	now := time.Now().UTC().Format(`"2006-01-02T15:04:05.000Z"`)
	if filepath.Ext(dest) == ".jsonl" {
		data = append(bytes.TrimSuffix(data, []byte("\n")), "\n"+`{"$set":{"lastUpdated":`+now+"}}\n"...)
	} else if at := lastUpdated.FindSubmatchIndex(data); at != nil { // one document
		data = slices.Replace(data, at[2], at[3], []byte(now)...)
	} else {
		data = bytes.Replace(data, []byte("{"), []byte("{\n  \"lastUpdated\": "+now+","), 1)
	}
	return bytes.NewReader(data), err
}
