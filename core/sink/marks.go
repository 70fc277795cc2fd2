package sink

import "encoding/binary"

// groupSize is how many bytes one mark covers, with a bit for each.
const groupSize = 64

func isControl(c byte) bool { return c < ' ' && c != '\t' && c != '\n' || c == del }

// markControls sets a bit in marks for each control in p, and reports whether
// there is any. marks has one element more than p has whole groups.
func markControls(marks []uint64, p []byte) bool {
	whole := len(p) / groupSize
	marks[whole] = 0
	for i, c := range p[whole*groupSize:] {
		if isControl(c) {
			marks[whole] |= 1 << i
		}
	}
	return markGroups(marks[:whole], p)|marks[whole] != 0
}

// markGroupsPortably marks len(marks) groups of p, eight bytes at a time, and
// returns the union of the marks.
func markGroupsPortably(marks []uint64, p []byte) (union uint64) {
	const (
		each   = 0x0101010101010101
		gather = 0x0002040810204081 // moves each byte's top bit into the top byte
	)
	for g := range marks {
		group := (*[groupSize]byte)(p[g*groupSize:])
		var mark uint64
		for i := 0; i < groupSize; i += 8 {
			w := binary.LittleEndian.Uint64(group[i:])
			// Adding one wraps DEL to 0, next to the other controls, and makes
			// tab and LF differ only in their lowest bit. No sum carries into
			// the next byte.
			shifted := (w&(0x7F*each) + each) & (0x7F * each)
			printable := shifted + (0x80-'!')*each
			notTabOrLF := ((shifted | each) ^ ('\n'+1)*each) + 0x7F*each
			mark |= (notTabOrLF &^ (printable | w) & (0x80 * each)) * gather >> 56 << i
		}
		marks[g] = mark
		union |= mark
	}
	return union
}
