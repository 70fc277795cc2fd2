package conversation

import (
	"cmp"
	"fmt"
	"strings"
	"time"
)

// Tokens are disjoint counts: Input excludes the caches, and Output includes reasoning.
type Tokens struct {
	Input      int64 `json:"input"`
	Output     int64 `json:"output"`
	CacheRead  int64 `json:"cacheRead"`
	CacheWrite int64 `json:"cacheWrite"`
}

// Plus returns the sum of two counts.
func (t Tokens) Plus(u Tokens) Tokens {
	return Tokens{t.Input + u.Input, t.Output + u.Output, t.CacheRead + u.CacheRead, t.CacheWrite + u.CacheWrite}
}

// minus returns the difference, with no count below zero.
func (t Tokens) minus(u Tokens) Tokens {
	return Tokens{max(0, t.Input-u.Input), max(0, t.Output-u.Output), max(0, t.CacheRead-u.CacheRead), max(0, t.CacheWrite-u.CacheWrite)}
}

// withoutCaches corrects the Input of an agent that includes the caches in it.
func (t Tokens) withoutCaches() Tokens { return t.minus(Tokens{Input: t.CacheRead + t.CacheWrite}) }

// Usage is what one response of a model used.
type Usage struct {
	// ID is the same for every record of the response, in forks and copies too. Of
	// those, the one with the most Output is complete.
	ID    uint64
	Time  time.Time
	Model string
	Tokens
	// CacheWriteHour is the part of CacheWrite that is cached for an hour, at a higher price.
	CacheWriteHour int64
	// Cost is the agent's own figure in US dollars, or 0.
	Cost float64
}

// usageState is what the decoder must remember to count tokens.
type usageState struct {
	// CodexTotal is the hash of the latest running total.
	CodexTotal uint64
	// CodexRecorded says that the next running total repeats a token_usage_record.
	CodexRecorded bool
	// Copilot is by model.
	Copilot map[string]copilotCounts
}

// countTokens emits a Spent event for each response that a decoded record accounts for.
func (d *Decoder) countTokens(r object) {
	switch d.Format {
	case Claude:
		d.claudeUsage(r)
	case Codex:
		d.codexUsage(r)
	case Gemini:
		d.geminiUsage(r)
	case Copilot:
		d.copilotUsage(r)
	default:
		d.piUsage(r)
	}
}

// spent emits the usage of the response with an id. Without one, the record stands for it.
func (d *Decoder) spent(id string, u Usage) {
	if u.Tokens == (Tokens{}) && u.Cost == 0 {
		return
	}
	const longestModel = 200
	model := cmp.Or(u.Model, d.Model)
	u.Model = strings.Clone(strings.ToValidUTF8(model[:min(len(model), longestModel)], "\ufffd"))
	u.ID, u.Time = Hash(cmp.Or(id, d.record)), cmp.Or(u.Time, d.when)
	d.Emit(Event{Kind: Spent, Usage: &u})
}

// count returns a member that is a number of tokens. A damaged one cannot overflow a sum.
func (o object) count(key string) int64 {
	const largest = 1 << 40
	if n := o.get(key).Num; n > 0 && n < largest {
		return int64(n)
	}
	return 0
}

func (o object) tokens(input, output, cacheRead, cacheWrite string) Tokens {
	return Tokens{o.count(input), o.count(output), o.count(cacheRead), o.count(cacheWrite)}
}

// dollars returns a member that is a cost, within the same bounds as count.
func (o object) dollars(key string) float64 {
	if cost := o.get(key).Num; cost > 0 && cost < 1<<40 {
		return cost
	}
	return 0
}

// claudeUsage ignores requestId, which differs when a message is replayed, and
// toolUseResult.usage, which is only a subagent's last response.
func (d *Decoder) claudeUsage(r object) {
	if r.str("type") == "progress" { // may hold a subagent's reply
		r = r.object("data").object("message")
	}
	if r.str("type") != "assistant" {
		return
	}
	m := r.object("message")
	id, model, usage := m.str("id"), m.str("model"), m.object("usage")
	if model == "<synthetic>" {
		return
	}
	if usage.str("speed") == "fast" { // has prices of its own
		model += "-fast"
	}
	spent := func(id, model string, usage object, cost float64) {
		tokens := usage.tokens("input_tokens", "output_tokens", "cache_read_input_tokens", "cache_creation_input_tokens")
		hour := min(tokens.CacheWrite, usage.object("cache_creation").count("ephemeral_1h_input_tokens"))
		d.spent(id, Usage{Time: r.time(), Model: model, Tokens: tokens, CacheWriteHour: hour, Cost: cost})
	}
	spent(cmp.Or(id, r.str("uuid")), model, usage, r.dollars("costUSD"))
	for i, advisor := range usage.get("iterations").Get(`#(type=="advisor_message")#`).Array() {
		spent(fmt.Sprint(id, " advisor ", i), advisor.Get("model").Str, objectOf(advisor), 0)
	}
}

// codexUsage prefers a token_usage_record, which also covers compaction, to the
// token_count that follows it. Codex repeats a token_count when rate limits change.
func (d *Decoder) codexUsage(r object) {
	var id string
	var usage object
	switch payload, state := r.get("payload"), &d.Usage; {
	case r.str("type") == "token_usage_record":
		id, usage, state.CodexRecorded = payload.Get("response_id").Str, objectOf(payload.Get("usage")), true
	case r.str("type") == "event_msg" && payload.Get("type").Str == "token_count":
		info := objectOf(payload.Get("info"))
		total := Hash(info.get("total_token_usage").Raw)
		if info == nil || total != 0 && total == state.CodexTotal {
			return
		}
		if !state.CodexRecorded {
			id, usage = d.ID+d.record, info.object("last_token_usage")
		}
		state.CodexTotal, state.CodexRecorded = total, false
	}
	if usage != nil && !d.Codex.Copied { // a fork's copies have new timestamps, so no ID would match them
		tokens := usage.tokens("input_tokens", "output_tokens", "cached_input_tokens", "cache_write_input_tokens")
		d.spent(id, Usage{Tokens: tokens.withoutCaches()})
	}
}

// piUsage takes replies, and entries with a usage of their own such as model_usage. It
// skips a task's result, since the subagent's transcript has the same tokens.
func (d *Decoder) piUsage(e object) {
	m := e
	if e.str("type") == "message" {
		m = e.object("message")
	}
	usage := m.object("usage")
	if role := m.str("role"); usage == nil || role != "" && role != "assistant" {
		return
	}
	id := e.str("id")
	if id != "" { // has only 32 bits
		id += e.get("timestamp").Raw
	}
	_, current, _ := strings.Cut(d.Model, "/") // without the provider
	d.spent(id, Usage{
		Model:  cmp.Or(m.str("model"), current),
		Tokens: usage.tokens("input", "output", "cacheRead", "cacheWrite"),
		Cost:   usage.object("cost").dollars("total"),
	})
}

func (d *Decoder) geminiUsage(m object) {
	counts := m.object("tokens")
	tokens := Tokens{
		Input:     counts.count("input") + counts.count("tool"),
		Output:    counts.count("output") + counts.count("thoughts"),
		CacheRead: counts.count("cached"),
	}
	d.spent(m.str("id"), Usage{Tokens: tokens.withoutCaches()})
}

// copilotCounts are one model's.
type copilotCounts struct {
	// Total and Requests are those of the latest shutdown.
	Total    Tokens
	Requests int64
	// Output and Replies are those of the messages since.
	Output, Replies int64
}

// copilotUsage counts a message's output at once, since a session may never shut down,
// and the rest at the shutdown, which alone has the input.
func (d *Decoder) copilotUsage(r object) {
	if d.Usage.Copilot == nil {
		d.Usage.Copilot = map[string]copilotCounts{}
	}
	switch r.str("type") {
	case "assistant.message":
		output, counts := r.object("data").count("outputTokens"), d.Usage.Copilot[d.Model]
		counts.Output += output
		counts.Replies++
		d.Usage.Copilot[d.Model] = counts
		d.spent("", Usage{Tokens: Tokens{Output: output}})
	case "session.shutdown":
		for _, m := range r.object("data").object("modelMetrics") {
			metrics, before := objectOf(m.value), d.Usage.Copilot[m.key]
			total := metrics.object("usage").tokens("inputTokens", "outputTokens", "cacheReadTokens", "cacheWriteTokens").withoutCaches()
			requests := metrics.object("requests").count("count")
			added := total.minus(Tokens{Output: before.Output})
			// After a resume, newer releases go on from the earlier totals, and older ones from zero.
			if requests >= before.Requests+before.Replies && before.Total.minus(total) == (Tokens{}) {
				added = added.minus(before.Total)
			}
			d.Usage.Copilot[strings.Clone(m.key)] = copilotCounts{Total: total, Requests: requests}
			d.spent(m.key+d.record, Usage{Model: m.key, Tokens: added})
		}
	}
}
