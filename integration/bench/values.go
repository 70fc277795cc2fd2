package main

import (
	"errors"
	"fmt"
	"strconv"
	"time"
)

// A value is a scalar of a JSON output: its path below the output, and what
// reading it gives.
type value struct{ path, text string }

// findings is a review of about size bytes, with four values in each kilobyte.
func findings(size int) (document []byte, values []value) {
	g := newGenerator()
	sentence := func(length int) string {
		text := []byte(g.word())
		for len(text) < length {
			text = append(append(text, ' '), g.word()...)
		}
		return string(text)
	}
	document = []byte(`{"findings":[`)
	for i := 0; i == 0 || len(document) < size; i++ {
		title, file, line, body := sentence(60), "src/"+g.word()+".ts", strconv.Itoa(g.IntN(900)), sentence(880)
		document = fmt.Appendf(document, `{"title":%q,"file":%q,"line":%s,"body":%q},`, title, file, line, body)
		for _, v := range []value{{"title", title}, {"file", file}, {"line", line}, {"body", body}} {
			values = append(values, value{fmt.Sprintf("findings/%d/%s", i, v.path), v.text + "\n"})
		}
	}
	return append(document[:len(document)-1], "]}\n"...), values
}

// jsonValues shows that reading an output is linear: were it parsed for each
// value, a value of the larger one would cost ten times as much.
var jsonValues = experiment{[]string{"json-small", "json-large"}, func(l *lab) error {
	v := l.volumes[0]
	err := v.reset()
	newRow := func(name string, size int) *row {
		document, values := findings(size)
		err = errors.Join(err, v.seed(sessionDir+"/agent/"+name+".md", content{document}))
		do := func(v *volume) (sum time.Duration, _ error) {
			for _, value := range values {
				elapsed, err := v.read(v.path(sessionDir+"/agent/"+name+"/"+value.path), content{[]byte(value.text)})
				if err != nil {
					return 0, err
				}
				sum += elapsed
			}
			return sum, nil
		}
		return &row{
			name: name, label: "Read every value of a " + showSize(size) + " JSON output, first after mounting: each value",
			unit: latency, work: len(values), trials: trials([]*volume{v}, (*volume).remount, do),
		}
	}
	small, large := newRow("json-small", l.scaled(mb)), newRow("json-large", l.scaled(10*mb))
	if err != nil {
		return err
	}
	return l.measure(small, large)
}}
