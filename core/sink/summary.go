package sink

import (
	"bytes"
	"encoding/json"
	"fmt"
	"strings"
	"unicode"
	"unicode/utf8"
)

// Summary describes a run. A line count is the LFs plus one, or 0 for nothing.
type Summary struct {
	Output        string `json:"output"`
	Truncated     bool   `json:"truncated"`
	TotalLines    int64  `json:"totalLines"`
	TotalBytes    int64  `json:"totalBytes"`
	OutputLines   int64  `json:"outputLines"`
	OutputBytes   int64  `json:"outputBytes"`
	ArtifactID    string `json:"artifactId,omitempty"`
	ArtifactError string `json:"artifactError,omitempty"`
}

// Summary returns a snapshot of the run as if it had ended.
func (s *Sink) Summary() Summary {
	s.mu.Lock()
	defer s.mu.Unlock()
	end := s.cleaner.ending()
	output := string(s.tail) + end
	output = output[max(0, len(output)-tailSize):]
	for output != "" && !utf8.RuneStart(output[0]) {
		output = output[1:]
	}
	sum := Summary{Output: output, OutputBytes: int64(len(output)), TotalBytes: s.total + int64(len(end))}
	if output != "" {
		sum.TotalLines = s.newlines + 1
		sum.OutputLines = int64(strings.Count(output, "\n")) + 1
	}
	sum.Truncated = sum.TotalBytes > tailSize
	if !sum.Truncated {
		return sum
	}
	if s.id == "" {
		// Only the unfinished character is over the limit, but the notice
		// needs an artifact to name.
		s.attach()
	}
	if s.failure != nil {
		sum.ArtifactError = s.failure.Error()
	} else {
		sum.ArtifactID = s.id
	}
	return sum
}

// Text returns the output and, if it was cut, a last line that says so.
func (s Summary) Text() []byte {
	text := []byte(s.Output)
	if !s.Truncated {
		return text
	}
	if !strings.HasSuffix(s.Output, "\n") {
		text = append(text, '\n')
	}
	rest := ": artifact://" + s.ArtifactID
	if s.ArtifactID == "" {
		rest = " was not saved: " + strings.Join(strings.FieldsFunc(s.ArtifactError, breaksLine), " ")
	}
	return fmt.Appendf(text, "[Showing last %d of %d bytes. Full output%s]\n", s.OutputBytes, s.TotalBytes, rest)
}

func breaksLine(r rune) bool { return unicode.IsSpace(r) || unicode.IsControl(r) }

// JSON returns the summary as one line of JSON.
func (s Summary) JSON() []byte {
	var out bytes.Buffer
	encoder := json.NewEncoder(&out)
	encoder.SetEscapeHTML(false)
	_ = encoder.Encode(s) // strings and numbers always encode
	return out.Bytes()
}
