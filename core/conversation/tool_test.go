package conversation

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/tidwall/gjson"
)

func TestToolCallsAreClassified(t *testing.T) {
	edit := func(paths ...string) Tool { return Tool{Action: Edit, Paths: paths} }
	read := Tool{Action: Read, Paths: []string{"a.go"}}
	run := func(command string) Tool { return Tool{Action: Run, Command: command} }
	const patch = `*** Begin Patch\n*** Update File: a.go\n*** Move to: b.go\n+*** Add File: no.go\n*** Delete File: c d.go\n*** End Patch`
	for _, c := range []struct {
		name, arguments string
		want            Tool
	}{
		{"Read", `{"file_path":"a.go"}`, read},
		{"view", `{"path":"a.go"}`, read},
		{"read_file", `{"absolute_path":"a.go"}`, read},
		{"NotebookEdit", `{"notebook_path":"a.ipynb"}`, edit("a.ipynb")},
		{"replace", `{"file_path":"a.go"}`, edit("a.go")},
		{"edit", `{"input":"[a.go#1A2B]\nPUT 1.=1:\n+[x#12]\n[b.go#00FF]\n"}`, edit("a.go", "b.go")},
		{"apply_patch", `"` + patch + `"`, edit("a.go", "b.go", "c d.go")},
		{"shell", `{"command":["bash","-lc","apply_patch <<E\n` + patch + `\nE"]}`, edit("a.go", "b.go", "c d.go")},
		{"shell", `{"command":["bash","-lc","npm test"]}`, run("npm test")},
		{"shell", `{"command":["git","-c","x"]}`, run("git -c x")},
		{"exec_command", `{"cmd":"pwd"}`, run("pwd")},
		{"Bash", `{"command":"ls\npwd"}`, run("ls\npwd")},
		{"exec", `"await tools.exec_command({cmd:\"echo \\\"a\\\"\"}); tools.exec_command({\"cmd\": \"pwd\"})"`, run(`echo "a"; pwd`)},
		{"exec", `"tools.apply_patch(\"*** Begin Patch\\n*** Add File: a.go\\n+x\\n*** End Patch\")"`, edit("a.go")},
		{"exec", `"text(1)"`, Tool{}},
		{"Edit", `{"file_path":7}`, Tool{}},
		{"Grep", `{"path":"a.go"}`, Tool{}},
	} {
		assert.Equal(t, c.want, Event{Kind: Call, Name: c.name, Value: gjson.Parse(c.arguments)}.Tool(), c.arguments)
	}
}

func TestCodexFailuresAreRecognized(t *testing.T) {
	for output, want := range map[string]bool{
		`"Wall time: 1 seconds\nProcess exited with code 1\nOutput:\n"`:               true,
		`"Exit code: 127\nWall time: 0 seconds\nOutput:\n"`:                           true,
		`"{\"output\":\"\",\"metadata\":{\"exit_code\":1}}"`:                          true,
		`"apply_patch verification failed: Failed to find expected lines"`:            true,
		`"patch rejected by user"`:                                                    true,
		`[{"type":"input_text","text":"Script failed\nWall time 0.2 seconds"}]`:       true,
		`"Wall time: 1 seconds\nProcess exited with code 0\nOutput:\nExit code: 1\n"`: false,
		`"{\"output\":\"x failed: y\",\"metadata\":{\"exit_code\":0}}"`:               false,
		`"Plan updated"`: false,
	} {
		assert.Equal(t, want, codexFailed(gjson.Parse(output)), output)
	}
}
