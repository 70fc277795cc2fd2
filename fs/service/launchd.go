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
	var arguments strings.Builder
	for _, arg := range spec.argv(program) {
		if !utf8.ValidString(arg) || strings.ContainsFunc(arg, unicode.IsControl) {
			return "", fmt.Errorf("a property list cannot hold %q: it has a control code or is not UTF-8", arg)
		}
		fmt.Fprintf(&arguments, "\t\t<string>%s</string>\n", html.EscapeString(arg))
	}
	return fmt.Sprintf(plistFormat, agentLabel(mountName(spec.Mountpoint)), &arguments), nil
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
