//go:build interop

package interop

import (
	"bytes"
	"crypto/sha256"
	"encoding/base64"
	"fmt"
	"io"
	"net/http"
	"regexp"
	"slices"
	"strings"
	"sync"
)

// A request is what the model was shown.
type request struct {
	Prompts []string // the tests' own, in order of first appearance
	Images  []string // SHA-256 of each, decoded
	Replies []string // the model's own, in order of first appearance
	// Failed says that a tool's result was an error.
	Failed bool
}

// A mock is a model that speaks just enough of Anthropic's Messages,
// OpenAI's Responses and Gemini's API to end a turn.
type mock struct {
	job job
	// asked is called for each request that has a prompt, before its answer.
	asked func()

	mu       sync.Mutex // guards requests
	requests []request
}

var (
	promptPattern = regexp.MustCompile(`user-says-[a-z]+`)
	replyPattern  = regexp.MustCompile(`model-heard-[a-z]+`)
	spillPattern  = regexp.MustCompile(`/[\w./-]+/tool-results/[\w.-]+\.txt`)
	memoryPattern = regexp.MustCompile(`/[\w./-]+/memory/`)
	imagePattern  = regexp.MustCompile(`(?:"data":"|;base64,)([A-Za-z0-9+/=]{100,})"`)
)

func hash(data []byte) string { return fmt.Sprintf("%x", sha256.Sum256(data)) }

func (m *mock) received() []request {
	m.mu.Lock()
	defer m.mu.Unlock()
	return slices.Clone(m.requests)
}

func distinct(pattern *regexp.Regexp, body []byte) (found []string) {
	for _, match := range pattern.FindAllString(string(body), -1) {
		if !slices.Contains(found, match) {
			found = append(found, match)
		}
	}
	return found
}

// reply names the latest prompt, so that a later request shows whether it was saved.
func reply(body []byte) string {
	prompts := distinct(promptPattern, body)
	if prompts == nil {
		return "Seen."
	}
	return strings.Replace(prompts[len(prompts)-1], "user-says", "model-heard", 1)
}

func (m *mock) record(body []byte) error {
	r := request{Prompts: distinct(promptPattern, body), Replies: distinct(replyPattern, body)}
	r.Failed = bytes.Contains(body, []byte(`"is_error":true`))
	if r.Prompts != nil {
		m.asked()
	}
	for _, match := range imagePattern.FindAllSubmatch(body, -1) {
		image, err := base64.StdEncoding.AppendDecode(nil, match[1])
		if err != nil {
			return err
		}
		r.Images = append(r.Images, hash(image))
	}
	m.mu.Lock()
	defer m.mu.Unlock()
	m.requests = append(m.requests, r)
	return nil
}

// An event is a server-sent event's type, and the other members of its JSON.
type event struct{ kind, members string }

func (m *mock) handler() http.Handler {
	mux := http.NewServeMux()
	for path, answer := range map[string]func(body []byte) []event{"/v1/messages": m.message, "/v1/responses": m.response} {
		mux.HandleFunc("POST "+path, func(w http.ResponseWriter, r *http.Request) {
			body, ok := m.read(w, r)
			if !ok {
				return
			}
			w.Header().Set("Content-Type", "text/event-stream")
			w.Header().Set("Request-Id", "req_"+hash(body)[:24]) // without it, ccusage counts a fork's copies again
			for _, e := range answer(body) {
				fmt.Fprintf(w, "event: %s\ndata: {\"type\":%q%s}\n\n", e.kind, e.kind, e.members)
			}
		})
	}
	mux.HandleFunc("POST /v1beta/models/{call}", m.generateContent)
	return mux
}

// generateContent is Gemini's API, whose events have no type.
func (m *mock) generateContent(w http.ResponseWriter, r *http.Request) {
	body, ok := m.read(w, r)
	if !ok {
		return
	}
	answer := `{"candidates":[{"content":{"role":"model","parts":[{"text":"` + reply(body) + `"}]},"finishReason":"STOP"}],` +
		`"usageMetadata":{"promptTokenCount":100,"cachedContentTokenCount":30,"candidatesTokenCount":7,"thoughtsTokenCount":2,"totalTokenCount":109}}`
	if strings.HasSuffix(r.PathValue("call"), ":streamGenerateContent") {
		w.Header().Set("Content-Type", "text/event-stream")
		answer = "data: " + answer + "\n\n"
	}
	fmt.Fprint(w, answer)
}

// read records a request and returns its body, or answers with an error.
func (m *mock) read(w http.ResponseWriter, r *http.Request) (body []byte, ok bool) {
	body, err := io.ReadAll(r.Body)
	if err == nil {
		err = m.record(body)
	}
	if err != nil {
		http.Error(w, err.Error(), http.StatusBadRequest)
	}
	return body, err == nil
}

// toolCall returns the tool that the model uses next and its input, or "".
func (m *mock) toolCall(body []byte) (name, input string) {
	switch results := bytes.Count(body, []byte(`"tool_use_id"`)); {
	case m.job.Read != "" && results == 0:
		return "Read", fmt.Sprintf(`{"file_path":%q}`, m.job.Read)
	case !m.job.OwnFiles:
	case results == 0:
		return "Bash", `{"command":"seq 60000"}`
	case results == 1:
		return "Read", fmt.Sprintf(`{"file_path":%q,"offset":59990,"limit":5}`, spillPattern.Find(body))
	case results == 2:
		return "Write", fmt.Sprintf(`{"file_path":"%snote.md","content":"remembered\n"}`, memoryPattern.Find(body))
	}
	return "", ""
}

func (m *mock) message(body []byte) []event {
	id := hash(body)[:24]
	block, delta, stop := `{"type":"text","text":""}`, `{"type":"text_delta","text":"`+reply(body)+`"}`, "end_turn"
	if tool, input := m.toolCall(body); tool != "" {
		block = `{"type":"tool_use","id":"toolu_` + id + `","name":"` + tool + `","input":{}}`
		delta = fmt.Sprintf(`{"type":"input_json_delta","partial_json":%q}`, input)
		stop = "tool_use"
	}
	return []event{
		{"message_start", `,"message":{"id":"msg_` + id + `","type":"message","role":"assistant","model":"claude-sonnet-4-6","content":[],` +
			`"usage":{"input_tokens":100,"output_tokens":1,"cache_read_input_tokens":300,"cache_creation_input_tokens":50,` +
			`"cache_creation":{"ephemeral_5m_input_tokens":10,"ephemeral_1h_input_tokens":40}}}`},
		{"content_block_start", `,"index":0,"content_block":` + block},
		{"content_block_delta", `,"index":0,"delta":` + delta},
		{"content_block_stop", `,"index":0`},
		{"message_delta", `,"delta":{"stop_reason":"` + stop + `"},"usage":{"output_tokens":7}`},
		{"message_stop", ""},
	}
}

func (m *mock) response(body []byte) []event {
	id := hash(body)[:24]
	item := `{"type":"message","id":"msg_` + id + `","role":"assistant","content":[{"type":"output_text","text":"` + reply(body) + `"}]}`
	// Codex then logs errors about a transcript that lacks its first line, so see that it goes on saving.
	if m.job.Signal != 0 && len(m.received()) < 3 {
		item = `{"type":"function_call","call_id":"call_` + id + `","name":"no_such_tool","arguments":"{}"}`
	}
	// The counts differ between responses, or ccusage takes a fork's first one for a copy.
	input := 100 + len(distinct(promptPattern, body))
	usage := fmt.Sprintf(`{"input_tokens":%d,"input_tokens_details":{"cached_tokens":30},`+
		`"output_tokens":7,"output_tokens_details":{"reasoning_tokens":2},"total_tokens":%d}`, input, input+7)
	return []event{
		{"response.created", `,"response":{"id":"resp_` + id + `"}`},
		{"response.output_item.done", `,"item":` + item},
		{"response.completed", `,"response":{"id":"resp_` + id + `","usage":` + usage + `}`},
	}
}
