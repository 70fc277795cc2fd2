// Package usage sums the tokens that conversations have used, and estimates their cost.
// It reads what history has cached while rendering pages, and decodes nothing itself.
//
// It may import search, history and what is below them.
package usage

import (
	"cmp"
	"context"
	"errors"
	"io/fs"
	"maps"
	"math"
	"slices"
	"strings"
	"time"

	"agentfs/core/conversation"
	"agentfs/core/history"
	"agentfs/core/search"
)

// Grouping is what a row of a Table stands for.
type Grouping string

// The groupings. Days and months are in local time.
const (
	Day          Grouping = "day"
	Month        Grouping = "month"
	Model        Grouping = "model"
	Project      Grouping = "project"
	Agent        Grouping = "agent"
	Conversation Grouping = "conversation"
)

// Groupings lists them all.
var Groupings = []Grouping{Day, Month, Model, Project, Agent, Conversation}

// Row is the sum of some responses.
type Row struct {
	// Key is the day, the model's name, the conversation's id and so on.
	Key string
	// Title is set only for a conversation.
	Title string
	conversation.Tokens
	// Cost is in US dollars. Priced says that it covers some of the responses, and Partial that it lacks some.
	Cost            float64
	Priced, Partial bool
}

// Table is a Report in one grouping.
type Table struct {
	By Grouping
	// Rows are oldest first for days and months, and otherwise dearest first.
	Rows  []Row
	Total Row
	// Unpriced are the models that make the Total partial, in order.
	Unpriced []string
}

// response is a model's response, and the conversation that it counts for.
type response struct {
	conversation.Usage
	owner *history.Conversation
}

// Report is the responses that a filter selects, and the prices to apply to them.
type Report struct {
	// Conversations are those that were selected, and Latest is the time of the last response.
	Conversations []*history.Conversation
	Latest        time.Time

	responses []response
	prices    prices
}

// Collect reads the usage of the conversations that a filter selects, with their subagents.
// Since and Until apply to each response, so that a long conversation counts only with what
// falls between them. progress may be nil.
func Collect(ctx context.Context, tree *history.Tree, filter search.Filter, progress history.Progress) (*Report, error) {
	prices, err := loadPrices(PricesPath())
	if err != nil {
		return nil, err
	}
	all, err := tree.Conversations(ctx)
	if err != nil {
		return nil, err
	}
	since, until := filter.Since, filter.Until
	filter.Since, filter.Until = time.Time{}, time.Time{}
	selected, err := filter.Apply(ctx, tree, all, progress)
	if err != nil {
		return nil, err
	}
	if err := tree.Render(ctx, all, progress); err != nil {
		return nil, err
	}
	responses, err := distinctResponses(ctx, all)
	if err != nil {
		return nil, err
	}
	wanted := map[*history.Page]bool{}
	for _, c := range selected {
		for _, part := range c.WithSubagents() {
			wanted[part.Page] = true
		}
	}
	report := &Report{Conversations: selected, prices: prices}
	for _, r := range responses {
		if !wanted[r.owner.Page] || r.Time.Before(since) || !until.IsZero() && r.Time.After(until) {
			continue
		}
		report.responses = append(report.responses, r)
		if r.Time.After(report.Latest) {
			report.Latest = r.Time
		}
	}
	return report, nil
}

// distinctResponses returns each response once, in its most complete form. It counts for
// the conversation that had it first, whatever is selected, so that reports add up.
func distinctResponses(ctx context.Context, conversations []*history.Conversation) ([]response, error) {
	slices.SortStableFunc(conversations, func(a, b *history.Conversation) int {
		return cmp.Or(len(a.Ancestors())-len(b.Ancestors()), a.Started.Compare(b.Started))
	})
	var responses []response
	index := map[uint64]int{}
	for _, c := range conversations {
		records, err := c.Page.Usage(ctx)
		if err != nil && !errors.Is(err, fs.ErrNotExist) && c.Incomplete() == "" { // the caller reports an incomplete one
			return nil, err
		}
		for _, u := range records {
			u.Time = cmp.Or(u.Time, c.Started)
			if i, seen := index[u.ID]; !seen {
				index[u.ID] = len(responses)
				responses = append(responses, response{u, c})
			} else if u.Output > responses[i].Output {
				responses[i].Usage = u
			}
		}
	}
	return responses, nil
}

// Table sums the responses by a grouping.
func (report *Report) Table(by Grouping) Table {
	table := Table{By: by}
	rows, unpriced := map[string]Row{}, map[string]bool{}
	for _, r := range report.responses {
		r.Model = cmp.Or(r.Model, "unknown")
		cost, priced := r.Cost, r.Cost > 0
		if !priced {
			var p price
			if p, priced = report.prices.find(r.Model); priced {
				cost = p.cost(r.Usage)
			} else {
				unpriced[r.Model] = true
			}
		}
		id, key, title := r.group(by)
		row := rows[id]
		row.Key, row.Title = key, title
		row.add(r.Tokens, cost, priced)
		rows[id] = row
		table.Total.add(r.Tokens, cost, priced)
	}
	table.Unpriced = slices.Sorted(maps.Keys(unpriced))
	table.Rows = slices.SortedFunc(maps.Values(rows), func(a, b Row) int {
		if by == Day || by == Month {
			return strings.Compare(a.Key, b.Key)
		}
		return cmp.Or(cmp.Compare(b.Cost, a.Cost), strings.Compare(a.Key, b.Key), strings.Compare(a.Title, b.Title))
	})
	return table
}

// group returns what identifies the response's row, and the row's Key and Title. A
// subagent counts for the conversation that started it.
func (r response) group(by Grouping) (id, key, title string) {
	main := r.owner.Main()
	switch by {
	case Day:
		key = r.Time.Local().Format(time.DateOnly)
	case Month:
		key = r.Time.Local().Format("2006-01")
	case Model:
		key = r.Model
	case Project:
		key = main.Project
	case Agent:
		key = main.Agent
	case Conversation:
		return main.Path, main.ID, main.Title
	}
	return key, key, ""
}

func (r *Row) add(tokens conversation.Tokens, cost float64, priced bool) {
	r.Tokens = r.Plus(tokens)
	r.Cost += cost
	r.Priced = r.Priced || priced
	r.Partial = r.Partial || !priced
}

// RoundedCost returns the Cost without the noise of floating point, or nil if nothing is priced.
func (r Row) RoundedCost() *float64 {
	if !r.Priced {
		return nil
	}
	rounded := math.Round(r.Cost*1e9) / 1e9
	return &rounded
}
