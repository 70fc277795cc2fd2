package usage

import (
	"cmp"
	_ "embed"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"regexp"
	"strings"

	"github.com/go-json-experiment/json"
	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"

	"agentfs/core/conversation"
	"agentfs/core/store"
)

// PricesDate is the date of prices.json. Its figures are those that @earendil-works/pi-ai
// 1.11.0 ships, and for older models and fast mode those of ccusage 20.0.24. They
// are list prices, without the surcharge for very long prompts.
const PricesDate = "2026-12-21"

//go:embed prices.json
var builtinPrices []byte

// price is in US dollars for a million tokens. Only Input and Output are required.
type price struct {
	Input      *float64 `json:"input"`
	Output     *float64 `json:"output"`
	CacheRead  *float64 `json:"cacheRead"`
	CacheWrite *float64 `json:"cacheWrite"`
}

// prices are by modelKey.
type prices map[string]price

// PricesPath returns the path of the user's own prices, or "" for a user without a home.
func PricesPath() string {
	dir := os.Getenv("XDG_CONFIG_HOME")
	if dir == "" {
		home, err := os.UserHomeDir()
		if err != nil {
			return ""
		}
		dir = filepath.Join(home, ".config")
	}
	return filepath.Join(dir, "agentfs", "prices.json")
}

// loadPrices returns the built-in prices, extended and overridden by a file that need not exist.
func loadPrices(file string) (prices, error) {
	all := prices{}
	if err := all.add(builtinPrices); err != nil {
		return nil, err
	}
	if store.InOwnMount(file) {
		return nil, fmt.Errorf("%s is in the mount, which cannot read itself: keep it elsewhere", file)
	}
	data, err := os.ReadFile(file)
	if errors.Is(err, fs.ErrNotExist) {
		return all, nil
	}
	if err == nil {
		data, _, err = transform.Bytes(unicode.BOMOverride(transform.Nop), data)
	}
	if err == nil && strings.TrimSpace(string(data)) != "" {
		err = all.add(data)
	}
	if err != nil {
		return nil, fmt.Errorf(`%s: %w`+"\n"+`It takes US dollars for a million tokens, as in {"my-model": {"input": 3, "output": 15, "cacheRead": 0.3, "cacheWrite": 3.75}}`, file, err)
	}
	return all, nil
}

func (all prices) add(data []byte) error {
	var table map[string]price
	if err := json.Unmarshal(data, &table, json.RejectUnknownMembers(true), json.MatchCaseInsensitiveNames(true)); err != nil {
		return err
	}
	spellings := map[string]string{}
	for model, p := range table {
		if p.Input == nil || p.Output == nil {
			return fmt.Errorf("%q needs both input and output", model)
		}
		p.CacheRead, p.CacheWrite = cmp.Or(p.CacheRead, p.Input), cmp.Or(p.CacheWrite, p.Input)
		for _, dollars := range []float64{*p.Input, *p.Output, *p.CacheRead, *p.CacheWrite} {
			if dollars < 0 || dollars > 1e6 {
				return fmt.Errorf("%q has the price %g, which is not from 0 to 1000000", model, dollars)
			}
		}
		key := modelKey(model)
		if other, taken := spellings[key]; taken {
			return fmt.Errorf("%q and %q are the same model", other, model)
		}
		spellings[key], all[key] = model, p
	}
	return nil
}

// modelKey makes spellings equal: Copilot CLI writes claude-opus-4.5 for claude-opus-4-5.
func modelKey(model string) string {
	return strings.ReplaceAll(strings.ToLower(strings.TrimSpace(model)), ".", "-")
}

// modelDecoration matches a provider before a modelKey, and a release's date within it.
var modelDecoration = regexp.MustCompile(`^.*/|^(\w+-)?anthropic-|[-@]20\d\d-?\d\d-?\d\d|-v\d:\d$`)

// find prefers the model's exact name. It never guesses from a similar model.
func (all prices) find(model string) (price, bool) {
	key := modelKey(model)
	p, found := all[key]
	if !found {
		p, found = all[modelDecoration.ReplaceAllString(key, "")]
	}
	return p, found
}

// cost returns dollars. A write to Anthropic's one-hour cache costs twice the input price.
func (p price) cost(u conversation.Usage) float64 {
	input := float64(u.Input+2*u.CacheWriteHour) * *p.Input
	output := float64(u.Output) * *p.Output
	reads := float64(u.CacheRead) * *p.CacheRead
	writes := float64(u.CacheWrite-u.CacheWriteHour) * *p.CacheWrite
	return (input + output + reads + writes) / 1e6
}
