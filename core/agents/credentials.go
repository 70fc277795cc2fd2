package agents

import (
	"regexp"
	"slices"
	"strings"
)

// credentialName matches the files in which agents and other programs keep keys and
// tokens, and the names that editors, backups and file managers derive from those.
var credentialName = regexp.MustCompile(`(?i)^[.#_]*(` + strings.Join([]string{
	`(credentials|\.claude|auth|oauth_creds|google_accounts|mcp-oauth-tokens)(\.(bak|backup|old|orig)|[ -]copy.*| ?\(?\d+\)?)?\.json`,
	`agent\.db`,
	`\.env|\.envrc|[._]netrc|\.npmrc|\.pypirc|\.pgpass|\.git-credentials`,
	`id_(rsa|dsa|ecdsa|ed25519)`,
}, "|") + `)($|[^a-z])|\.(env|pem|key|p12|pfx)(\.bak|\.old|~)?$`)

var (
	credentialDirs = []string{".ssh", ".aws", ".gnupg", "mcp-oauth-config"}
	settings       = []string{"settings.json", "settings.local.json", "config.toml", "config.json", "config.yml",
		"mcp-config.json", "mcp.json", "models.json", "models.yml"}
)

// IsCredential reports whether a file or directory of this name usually holds keys
// or tokens. A transcript never does, whatever it is called.
func IsCredential(name string, isDir bool) bool {
	if slices.Contains(credentialDirs, name) {
		return true
	}
	return !isDir && !strings.HasSuffix(name, ".jsonl") && credentialName.MatchString(name)
}

// IsSettings reports whether a file of this name is an agent's settings, or a copy of
// them. They may hold keys, but the names are too common to mean that outside an agent's home.
func IsSettings(name string) bool {
	return slices.ContainsFunc(settings, func(s string) bool {
		return name == s || name == s+"~" || strings.HasPrefix(name, s+".")
	})
}
