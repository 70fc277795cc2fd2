package history

import (
	"cmp"
	"strconv"
	"strings"
	"time"
	"unicode"

	"golang.org/x/text/unicode/norm"
)

const (
	titleRunes = 48
	nameBytes  = 120
	idEnd      = 8
	shortID    = 16
)

// slug keeps the letters and digits of any script and the characters of also,
// with one dash for each run of anything else. No shell acts on the result, and
// no command takes it for a flag.
func slug(text, also string) string {
	words := strings.FieldsFunc(norm.NFC.String(text), func(r rune) bool {
		invisible := unicode.In(r, unicode.Variation_Selector, unicode.Other_Default_Ignorable_Code_Point)
		return invisible || !unicode.In(r, unicode.L, unicode.N, unicode.M) && !strings.ContainsRune(also, r)
	})
	return strings.Trim(clip(strings.Join(words, "-"), nameBytes), "-.")
}

var apostrophes = strings.NewReplacer("'", "", "’", "")

func titleSlug(title string) string {
	title = slug(apostrophes.Replace(strings.ToLower(oneLine(title, 4*nameBytes))), "")
	if runes := []rune(title); len(runes) > titleRunes {
		title = string(runes[:titleRunes+1])
		if dash := strings.LastIndexByte(title, '-'); dash > len(title)/2 {
			return title[:dash]
		}
		return string(runes[:titleRunes])
	}
	return title
}

// ShortID returns the end of an id that a page's name has. A short id stays whole.
func ShortID(id string) string {
	if runes := []rune(id); len(runes) > shortID {
		return string(runes[len(runes)-idEnd:])
	}
	return id
}

// fileStem returns a page's name, less .md.
func fileStem(started time.Time, title, id string) string {
	return started.UTC().Format(time.DateOnly) + "_" + cmp.Or(title, "untitled") + "_" + cmp.Or(slug(ShortID(id), "_."), "id")
}

// unique returns the first of stem, stem~2, stem~3... that next has not given
// out. No slug has a tilde.
func unique(next map[string]int, stem string) string {
	next[stem]++
	if next[stem] > 1 {
		return stem + "~" + strconv.Itoa(next[stem])
	}
	return stem
}

// projectNames names working directories, which come oldest first. The oldest
// with a last element gets that, so a new project renames no other. The rest get
// their parent's name before it.
func projectNames(cwds []string) map[string]string {
	names, next := make(map[string]string, len(cwds)), map[string]int{}
	for _, cwd := range cwds {
		elems := strings.FieldsFunc(cwd, func(r rune) bool { return r == '/' || r == '\\' })
		ending := func(n int) string { return slug(strings.Join(elems[max(0, len(elems)-n):], "/"), "_.") }
		name := cmp.Or(ending(1), "project")
		switch {
		case cwd == "":
			name = "default"
		case len(elems) == 0:
			name = "root"
		case next[name] > 0:
			name = cmp.Or(ending(2), name)
		}
		names[cwd] = unique(next, name)
	}
	return names
}
