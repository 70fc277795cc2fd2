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
	"sync"
)

// A request is what the model was shown.
type request struct {
	Prompts []string // the tests' own, in order of first appearance
	Images  []string // SHA-256 of each, decoded
}

// A mock is a model that speaks just enough of Anthropic's Messages and
// OpenAI's Responses to end a turn.
type mock struct {
	read string

	mu       sync.Mutex // guards requests
	requests []request
}

var (
	promptPattern = regexp.MustCompile(`user-says-[a-z]+`)
	imagePattern  = regexp.MustCompile(`(?:"data":"|;base64,)([A-Za-z0-9+/=]{100,})"`)
)

func hash(data []byte) string { return fmt.Sprintf("%x", sha256.Sum256(data)) }

func (m *mock) received() []request {
	m.mu.Lock()
	defer m.mu.Unlock()
	return slices.Clone(m.requests)
}

func (m *mock) record(body []byte) error {
	var r request
	for _, prompt := range promptPattern.FindAll(body, -1) {
		if !slices.Contains(r.Prompts, string(prompt)) {
			r.Prompts = append(r.Prompts, string(prompt))
		}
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
	for path, answer := range map[string]func(body []byte) []event{"/v1/messages": m.message, "/v1/responses": response} {
		mux.HandleFunc("POST "+path, func(w http.ResponseWriter, r *http.Request) {
			body, err := io.ReadAll(r.Body)
			if err == nil {
				err = m.record(body)
			}
			if err != nil {
				http.Error(w, err.Error(), http.StatusBadRequest)
				return
			}
			w.Header().Set("Content-Type", "text/event-stream")
			for _, e := range answer(body) {
				fmt.Fprintf(w, "event: %s\ndata: {\"type\":%q%s}\n\n", e.kind, e.kind, e.members)
			}
		})
	}
	return mux
}

func (m *mock) message(body []byte) []event {
	id := hash(body)[:24]
	block, delta, stop := `{"type":"text","text":""}`, `{"type":"text_delta","text":"Seen."}`, "end_turn"
	if m.read != "" && !bytes.Contains(body, []byte(`"tool_use_id"`)) {
		block = `{"type":"tool_use","id":"toolu_` + id + `","name":"Read","input":{}}`
		delta = fmt.Sprintf(`{"type":"input_json_delta","partial_json":%q}`, fmt.Sprintf(`{"file_path":%q}`, m.read))
		stop = "tool_use"
	}
	return []event{
		{"message_start", `,"message":{"id":"msg_` + id + `","type":"message","role":"assistant","model":"m","content":[],` +
			`"usage":{"input_tokens":1,"output_tokens":1}}`},
		{"content_block_start", `,"index":0,"content_block":` + block},
		{"content_block_delta", `,"index":0,"delta":` + delta},
		{"content_block_stop", `,"index":0`},
		{"message_delta", `,"delta":{"stop_reason":"` + stop + `"},"usage":{"output_tokens":1}`},
		{"message_stop", ""},
	}
}

func response(body []byte) []event {
	id := hash(body)[:24]
	return []event{
		{"response.created", `,"response":{"id":"resp_` + id + `"}`},
		{"response.output_item.done", `,"item":{"type":"message","id":"msg_` + id + `","role":"assistant",` +
			`"content":[{"type":"output_text","text":"Seen."}]}`},
		{"response.completed", `,"response":{"id":"resp_` + id + `","usage":{"input_tokens":1,"output_tokens":1,"total_tokens":2}}`},
	}
}
