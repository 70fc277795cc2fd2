package search

import (
	"cmp"
	"math/bits"
	"slices"
	"strings"
	"sync"
)

// better orders candidates, the best first.
func better(a, b *candidate) int {
	if order := cmp.Or(cmp.Compare(b.score, a.score), b.text.LastTurn.Compare(a.text.LastTurn)); order != 0 {
		return order
	}
	return strings.Compare(a.text.Path, b.text.Path)
}

// topList keeps the best few candidates, in order.
type topList struct {
	limit int
	list  []*candidate
}

func (t *topList) admits(c *candidate) bool {
	return len(t.list) < t.limit || t.limit > 0 && better(c, t.list[t.limit-1]) < 0
}

func (t *topList) add(c *candidate) {
	at, _ := slices.BinarySearchFunc(t.list, c, better)
	t.list = slices.Insert(t.list, at, c)
	t.list = t.list[:min(len(t.list), t.limit)]
}

// standings are the best matches and near misses so far. They are safe for concurrent use.
type standings struct {
	all wordSet

	mu              sync.Mutex // guards the rest
	matches, misses topList
	more            bool // a conversation that matches, or may, was left out
}

// admits reports whether to read more of a candidate, because it can be among the results.
func (s *standings) admits(c *candidate) bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	if !c.chatRead && !s.more { // its filters will tell whether a match is left out
		return true
	}
	lacking := bits.OnesCount64(s.all &^ c.possible)
	if !s.matches.admits(c) {
		s.more = s.more || lacking == 0
		return false
	}
	return lacking == 0 || lacking == 1 && s.misses.admits(c)
}

// add takes a candidate that has been read.
func (s *standings) add(c *candidate) {
	s.mu.Lock()
	defer s.mu.Unlock()
	switch bits.OnesCount64(s.all &^ c.found) {
	case 0:
		s.more = s.more || len(s.matches.list) == s.matches.limit
		s.matches.add(c)
	case 1:
		s.misses.add(c)
	}
}
