package conversation

import (
	"cmp"
	"regexp"
	"slices"
	"strings"

	"github.com/tidwall/gjson"
)

// Action is what a tool call does.
type Action uint8

// The actions that are the same for every agent.
const (
	Other Action = iota
	Read
	Edit
	Run
)

func (a Action) String() string { return [...]string{"other", "read", "edit", "run"}[a] }

// Tool is a tool call in a form that does not depend on the agent. The call failed if
// the Result event with its CallID is Failed.
type Tool struct {
	Action Action
	// Paths are the files of a Read or an Edit, and may be relative. There is at least one.
	Paths []string
	// Command is the shell command of a Run, and may have several lines.
	Command string
}

// actions maps tool names, in lower case. No two agents use a name for different actions.
var actions = map[string]Action{
	"read": Read, "read_file": Read, "view": Read, "view_image": Read, "notebookread": Read,

	"edit": Edit, "multiedit": Edit, "notebookedit": Edit, "write": Edit, "write_file": Edit,
	"replace": Edit, "create": Edit, "apply_patch": Edit,

	"bash": Run, "powershell": Run, "shell": Run, "local_shell": Run, "shell_command": Run,
	"exec_command": Run, "run_shell_command": Run,
}

// Tool classifies a Call event. A call that lacks its path or command is Other.
func (e Event) Tool() Tool {
	if e.Name == "exec" {
		return codexScript(e.Value.Str)
	}
	arguments := objectOf(e.Value)
	switch action := actions[strings.ToLower(e.Name)]; action {
	case Run:
		return shellTool(commandLine(arguments.get("command", "cmd")))
	case Read, Edit:
		if path := arguments.str("file_path", "path", "notebook_path", "absolute_path"); path != "" {
			return Tool{Action: action, Paths: []string{path}}
		}
		return patchTool(cmp.Or(e.Value.Str, arguments.str("input", "patch")))
	default:
		return Tool{}
	}
}

// commandLine takes a string, or a list of arguments such as ["bash", "-lc", "make"].
func commandLine(command gjson.Result) string {
	var argv []string
	elements(command, func(argument gjson.Result) { argv = append(argv, argument.Str) })
	if len(argv) == 3 && (argv[1] == "-c" || argv[1] == "-lc") && strings.HasSuffix(argv[0], "sh") {
		return argv[2]
	}
	return strings.Join(argv, " ")
}

func shellTool(command string) Tool {
	if hasPrefix(command, "apply_patch") { // Codex intercepts this command
		return patchTool(command)
	}
	if command == "" {
		return Tool{}
	}
	return Tool{Action: Run, Command: command}
}

// patchHeader matches the line that names a file in Codex's patches, or in oh-my-pi's: [path#tag].
var patchHeader = regexp.MustCompile(`(?m)^(?:\*\*\* (?:Add File|Update File|Delete File|Move to): (.+)|\[(.+)#[0-9A-Fa-f]+\]\s*)$`)

func patchTool(patch string) Tool {
	var tool Tool
	for _, match := range patchHeader.FindAllStringSubmatch(patch, -1) {
		path := strings.TrimSpace(match[1] + match[2])
		if !slices.Contains(tool.Paths, path) {
			tool.Action, tool.Paths = Edit, append(tool.Paths, path)
		}
	}
	return tool
}

var (
	scriptPatch   = regexp.MustCompile(`"\*\*\* Begin Patch(?:[^"\\]|\\.)*"`)
	scriptCommand = regexp.MustCompile(`\b(?:cmd|command)"?\s*:\s*("(?:[^"\\]|\\.)*")`)
)

// codexScript classifies the JavaScript in which newer Codex wraps its calls. It finds
// literal patches and commands only. A script that has both is an Edit.
func codexScript(script string) Tool {
	patches := []string{script} // a template literal has real line breaks
	for _, literal := range scriptPatch.FindAllString(script, -1) {
		patches = append(patches, gjson.Parse(literal).Str)
	}
	if tool := patchTool(strings.Join(patches, "\n")); tool.Action == Edit {
		return tool
	}
	var commands []string
	for _, match := range scriptCommand.FindAllStringSubmatch(script, -1) {
		commands = append(commands, gjson.Parse(match[1]).Str)
	}
	return shellTool(strings.Join(commands, "; "))
}

// codexFailure matches how Codex reports a failed call, for which it has no flag.
var codexFailure = regexp.MustCompile(`\A(?:Script failed|aborted by user|patch rejected|unsupported call|\w+ (?:verification )?failed(?::| for ))` +
	`|(?m)^(?:Process exited with code|Exit code:) -?[1-9]`)

// codexFailed reports whether the output of a call says that it failed.
func codexFailed(output gjson.Result) bool {
	text := cmp.Or(output.Str, output.Get("0.text").Str)
	if strings.HasPrefix(text, `{"output":`) {
		return gjson.Get(text, "metadata.exit_code").Int() != 0
	}
	preamble, _, found := strings.Cut(text, "\nOutput:\n")
	if !found {
		preamble, _, _ = strings.Cut(text, "\n")
	}
	return codexFailure.MatchString(preamble)
}
