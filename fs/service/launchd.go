package service

import (
	"encoding/xml"
	"fmt"
	"html"
	"os"
	"path/filepath"
	"strings"
	"unicode"
	"unicode/utf8"
)

type launchd struct{}

const plistFormat = xml.Header +
	`<!DOCTYPE plist PUBLIC "-//Apple//DTD PLIST 1.0//EN" "http://www.apple.com/DTDs/PropertyList-1.0.dtd">
<plist version="1.0">
<dict>
	<key>Label</key>
	<string>%s</string>
	<key>ProgramArguments</key>
	<array>
%s	</array>
	<key>EnvironmentVariables</key>
	<dict>
%s	</dict>
	<key>RunAtLoad</key>
	<true/>
	<key>KeepAlive</key>
	<dict>
		<key>SuccessfulExit</key>
		<false/>
	</dict>
	<key>ProcessType</key>
	<string>Interactive</string>
</dict>
</plist>
`

func agentLabel(name string) string { return "agentfs." + name }

func loginDomain() string { return fmt.Sprintf("gui/%d", os.Getuid()) }

func (launchd) path(name string) (string, error) {
	home, err := os.UserHomeDir()
	return filepath.Join(home, "Library", "LaunchAgents", agentLabel(name)+".plist"), err
}

func (launchd) render(program string, spec Spec) (string, error) {
	// launchd has no journal, and its own StandardErrorPath grows without bound.
	if err := spec.logToFile(); err != nil {
		return "", err
	}
	argv, variables := spec.argv(program), passedVariables()
	for _, text := range append(argv, variables...) {
		if !utf8.ValidString(text) || strings.ContainsFunc(text, unicode.IsControl) {
			return "", fmt.Errorf("a property list cannot hold %q: it has a control code or is not UTF-8", text)
		}
	}
	element := func(text string) string { return "\t\t<string>" + html.EscapeString(text) + "</string>\n" }
	var arguments, environment string
	for _, arg := range argv {
		arguments += element(arg)
	}
	for _, variable := range variables {
		name, value, _ := strings.Cut(variable, "=")
		environment += "\t\t<key>" + name + "</key>\n" + element(value)
	}
	return fmt.Sprintf(plistFormat, agentLabel(mountName(spec.Mountpoint)), arguments, environment), nil
}

func (launchd) arguments(definition string) []string {
	var plist struct {
		Arguments []string `xml:"dict>array>string"`
	}
	_ = xml.Unmarshal([]byte(definition), &plist)
	return plist.Arguments
}

func (l launchd) start(path string) error {
	if err := l.unload(path); err != nil {
		return err
	}
	return runTool("launchctl", "bootstrap", loginDomain(), path)
}

func (l launchd) remove(path string) error {
	if err := l.unload(path); err != nil {
		return err
	}
	return os.Remove(path)
}

func (launchd) unload(path string) error {
	target := loginDomain() + "/" + strings.TrimSuffix(filepath.Base(path), ".plist")
	unloaded := func() bool { return runTool("launchctl", "print", target) != nil }
	if unloaded() {
		return nil
	}
	// bootout may return, even with an error, while the agent is still exiting.
	err := runTool("launchctl", "bootout", target)
	if waitUntil(unloaded) {
		return nil
	}
	if err == nil {
		err = fmt.Errorf("%s did not stop", target)
	}
	return err
}
