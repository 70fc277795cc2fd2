package search

import (
	"encoding/binary"
	"slices"
	"sort"
	"strings"
	"unicode"
	"unicode/utf8"

	"golang.org/x/text/cases"
	"golang.org/x/text/unicode/norm"
)

// folder brings text into the form in which it is compared: NFKC with full case folding,
// and one i for the dotted and the dotless one. Accents still count. The zero value is ready.
type folder struct {
	folded []byte
	// shifts has the end of each character whose length changed, in order.
	shifts []shift
	// known remembers the folding of characters, since x/text is slow for so little text.
	known map[string]string
}

type shift struct{ folded, original int }

const maxKnown = 1 << 14

// fold returns the folded text, which is valid until the next call.
func (f *folder) fold(text []byte) []byte {
	f.folded, f.shifts = f.folded[:0], f.shifts[:0]
	for at := 0; ; {
		ascii := f.appendASCII(text[at:])
		at += ascii
		if at == len(text) {
			return f.folded
		}
		if ascii > 0 && !norm.NFKC.Properties(text[at:]).BoundaryBefore() { // a mark, which belongs to the last letter
			at--
			f.folded = f.folded[:len(f.folded)-1]
		}
		size := max(1, norm.NFKC.NextBoundary(text[at:], true))
		character := f.foldCharacter(text[at : at+size])
		f.folded = append(f.folded, character...)
		at += size
		if len(character) != size {
			f.shifts = append(f.shifts, shift{len(f.folded), at})
		}
	}
}

// appendASCII appends the ASCII at the start of text in lower case, and returns its length.
// Nearly all text is ASCII, so it takes eight bytes at a time.
func (f *folder) appendASCII(text []byte) (n int) {
	const ones, high = 0x0101010101010101, 0x8080808080808080
	out := slices.Grow(f.folded, len(text))
	free := out[len(out) : len(out)+len(text)]
	for ; n+8 <= len(text); n += 8 {
		v := binary.LittleEndian.Uint64(text[n:])
		if v&high != 0 {
			break
		}
		upper := (v + ones*(0x80-'A')) &^ (v + ones*(0x7f-'Z')) & high
		binary.LittleEndian.PutUint64(free[n:], v|upper>>2)
	}
	for ; n < len(text) && text[n] < utf8.RuneSelf; n++ {
		free[n] = byte(unicode.ToLower(rune(text[n])))
	}
	f.folded = out[:len(out)+n]
	return n
}

// foldCharacter folds one character with its combining marks.
func (f *folder) foldCharacter(character []byte) string {
	if folded, ok := f.known[string(character)]; ok {
		return folded
	}
	if f.known == nil || len(f.known) >= maxKnown {
		f.known = map[string]string{}
	}
	// Upper case first makes an I of the dotless i. A dotted I leaves its dot as a mark.
	folded := cases.Fold().String(strings.ToUpper(norm.NFKD.String(string(character))))
	folded = norm.NFC.String(strings.ReplaceAll(folded, "i\u0307", "i"))
	f.known[string(character)] = folded
	return folded
}

// original returns the index in the last text of an index in its folded form. For an index
// within a character it returns one within that character.
func (f *folder) original(index int) int {
	next := sort.Search(len(f.shifts), func(i int) bool { return f.shifts[i].folded > index })
	if next > 0 {
		index += f.shifts[next-1].original - f.shifts[next-1].folded
	}
	if next < len(f.shifts) {
		return min(index, f.shifts[next].original-1)
	}
	return index
}
