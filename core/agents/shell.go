package agents

import "strings"

// ShellCommand quotes words for sh, bash, zsh and fish. Fish takes a backslash within
// single quotes for an escape, so a backslash goes outside them.
func ShellCommand(words ...string) string {
	const safe = "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789/._-="
	escape := strings.NewReplacer(`'`, `'\''`, `\`, `'\\'`)
	quoted := make([]string, len(words))
	for i, word := range words {
		quoted[i] = word
		if word == "" || word[0] == '=' || strings.Trim(word, safe) != "" { // zsh expands =name
			quoted[i] = "'" + escape.Replace(word) + "'"
		}
	}
	return strings.Join(quoted, " ")
}
