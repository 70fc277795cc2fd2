package conversation

import (
	"fmt"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

// usageOf decodes each record with a new decoder, as if the transcript grew between them.
func usageOf(format *Format, records ...string) (all []Usage) {
	var state State
	for _, record := range records {
		d := Decoder{State: state, Format: format, Emit: func(e Event) {
			if e.Kind == Spent {
				all = append(all, *e.Usage)
			}
		}}
		d.Decode(Line{Text: []byte(record), Ended: true})
		state = d.State
	}
	return all
}

func totalOf(all []Usage) (total Tokens) {
	for _, u := range all {
		total = total.Plus(u.Tokens)
	}
	return total
}

func TestClaudeUsage(t *testing.T) {
	const reply = `{"type":"assistant","uuid":"u","message":{"id":"m1","model":"opus","usage":{"input_tokens":1,"output_tokens":2,` +
		`"cache_read_input_tokens":3,"cache_creation_input_tokens":4,"cache_creation":{"ephemeral_1h_input_tokens":3},` +
		`"iterations":[{"type":"message","input_tokens":1},{"type":"advisor_message","model":"sage","input_tokens":9}]}}}`
	all := usageOf(Claude, reply, `{"type":"progress","data":{"message":`+reply+`}}`,
		`{"type":"assistant","message":{"id":"m2","model":"<synthetic>","usage":{"input_tokens":5}}}`,
		`{"type":"assistant","message":{"id":"m3","usage":{"input_tokens":-5,"output_tokens":1e30}}}`,
		`{"type":"user","toolUseResult":{"usage":{"input_tokens":5}}}`)
	require.Len(t, all, 4)
	assert.Equal(t, Usage{ID: Hash("m1"), Model: "opus", Tokens: Tokens{1, 2, 3, 4}, CacheWriteHour: 3}, all[0])
	assert.Equal(t, Usage{ID: Hash("m1 advisor 0"), Model: "sage", Tokens: Tokens{Input: 9}}, all[1])
	assert.Equal(t, all[:2], all[2:])
}

func TestCodexUsage(t *testing.T) {
	const usage = `{"input_tokens":10,"cached_input_tokens":6,"cache_write_input_tokens":1,"output_tokens":2}`
	count := func(total int) string {
		return fmt.Sprintf(`{"type":"event_msg","payload":{"type":"token_count","info":{"total_token_usage":{"total_tokens":%d},"last_token_usage":%s}}}`, total, usage)
	}
	const parent, fork = "019e0000-0001-7000-8000-000000000000", "019e0000-0002-7000-8000-000000000000"
	all := usageOf(Codex,
		`{"type":"session_meta","payload":{"id":"`+fork+`","forked_from_id":"`+parent+`"}}`,
		`{"type":"session_meta","payload":{"id":"`+parent+`"}}`,
		count(12), // the parent's
		`{"type":"event_msg","payload":{"type":"task_started","turn_id":"019e0000-0003-7000-8000-000000000000"}}`,
		`{"type":"turn_context","payload":{"model":"gpt"}}`,
		count(12), // repeated
		`{"type":"event_msg","payload":{"type":"token_count","info":null}}`,
		count(24), count(24),
		`{"type":"token_usage_record","payload":{"response_id":"r1","usage":`+usage+`}}`, count(24), count(36))
	require.Len(t, all, 2)
	assert.Equal(t, Tokens{3, 2, 6, 1}, all[0].Tokens)
	assert.Equal(t, Usage{ID: Hash("r1"), Model: "gpt", Tokens: Tokens{3, 2, 6, 1}}, all[1])
}

func TestPiAndGeminiUsage(t *testing.T) {
	const usage = `"usage":{"input":1,"output":2,"cacheRead":3,"cacheWrite":4,"cost":{"total":0.5}}`
	all := usageOf(Pi,
		`{"type":"message","id":"a","message":{"role":"assistant","provider":"p","model":"m",`+usage+`}}`,
		`{"type":"message","id":"b","message":{"role":"toolResult",`+usage+`}}`,
		`{"type":"model_usage","id":"c","model":"small",`+usage+`}`)
	assert.Equal(t, []Usage{
		{ID: Hash("a"), Model: "m", Tokens: Tokens{1, 2, 3, 4}, Cost: 0.5},
		{ID: Hash("c"), Model: "small", Tokens: Tokens{1, 2, 3, 4}, Cost: 0.5},
	}, all)

	all = usageOf(Gemini, `{"type":"gemini","id":"a","model":"g","tokens":{"input":10,"output":1,"cached":4,"thoughts":2,"tool":3}}`)
	assert.Equal(t, []Usage{{ID: Hash("a"), Model: "g", Tokens: Tokens{9, 3, 4, 0}}}, all)
}

func TestCopilotUsageAcrossResumes(t *testing.T) {
	const reply = `{"type":"assistant.message","data":{"model":"m","outputTokens":2}}`
	shutdown := func(n int) string {
		return fmt.Sprintf(`{"type":"session.shutdown","data":{"modelMetrics":{"m":{"requests":{"count":%d},`+
			`"usage":{"inputTokens":%d,"outputTokens":%d,"cacheReadTokens":%d}}}}}`, n, 10*n, 3*n, 4*n)
	}
	assert.Equal(t, Tokens{Output: 2}, totalOf(usageOf(Copilot, reply)), "no shutdown")
	three := Tokens{18, 9, 12, 0}
	assert.Equal(t, three, totalOf(usageOf(Copilot, reply, shutdown(1), reply, reply, shutdown(3), shutdown(3))), "totals go on")
	assert.Equal(t, three, totalOf(usageOf(Copilot, reply, shutdown(1), reply, reply, shutdown(2))), "totals restart")
}
