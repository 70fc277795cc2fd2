package store

import (
	"encoding/json"
	"fmt"
)

const originsDir = "origins"

// Origin marks a top directory of files/ as adopted or imported. It names no
// path, since those differ between the machines that share a store.
type Origin struct {
	// ID is random, so that another store's directory of the same name has another.
	ID string `json:"id"`
	// Merges counts the merges that changed the directory. A machine that remembers
	// a higher count knows that the store has been put back from a backup.
	Merges int64 `json:"merges"`
}

// HasOrigin reports whether files/top was adopted or imported, on any machine.
func (s *Store) HasOrigin(top string) bool {
	stamp, err := s.state.Stamp(originsDir + "/" + top)
	return err == nil && stamp.Regular()
}

// Origin returns the mark of files/top. Without one, the error matches fs.ErrNotExist.
func (s *Store) Origin(top string) (o Origin, err error) {
	data, err := s.state.ReadFile(originsDir + "/" + top)
	if err != nil {
		return o, err
	}
	if err := json.Unmarshal(data, &o); err != nil {
		return Origin{}, fmt.Errorf("%s is damaged: %w", s.state.Path(originsDir+"/"+top), err)
	}
	return o, nil
}

// SetOrigin marks files/top, on the disk.
func (s *Store) SetOrigin(top string, o Origin) error {
	if err := s.state.MkdirAll(originsDir); err != nil {
		return err
	}
	data, err := json.Marshal(o)
	if err != nil {
		return err
	}
	if err := s.state.WriteFile(originsDir+"/"+top, append(data, '\n'), Replace); err != nil {
		return err
	}
	return s.state.Sync(".")
}
