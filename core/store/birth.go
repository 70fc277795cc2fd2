package store

import "time"

// Birth returns when the name's file was made, or zero if the disk does not say.
func (l *Location) Birth() time.Time {
	if born := birth(l.parent, l.base); born.Unix() > 0 {
		return born
	}
	return time.Time{}
}

// Birth is Location.Birth for a name in the directory.
func (d *Dir) Birth(name string) time.Time {
	l, err := d.Locate(name)
	if err != nil {
		return time.Time{}
	}
	defer l.Close()
	return l.Birth()
}
