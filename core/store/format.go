package store

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"os"
)

// FormatVersion is the newest store format that this build reads and writes.
const FormatVersion = 1

const formatFile = "format.json"

type format struct {
	Version int `json:"version"`
	// Created says that the directory held no other program's data when
	// agentfs first wrote to it.
	Created bool `json:"createdByAgentfs"`
}

// CreatedByAgentfs reports whether agentfs began this store. In any other, the
// program that did may keep sessions elsewhere that name the store's blobs.
func (s *Store) CreatedByAgentfs() bool {
	f, err := s.readFormat()
	return err == nil && f.Created
}

func (s *Store) readFormat() (format, error) {
	var f format
	data, err := s.state.ReadFile(formatFile)
	if err != nil {
		return f, err
	}
	if err := json.Unmarshal(bytes.TrimPrefix(data, []byte("\ufeff")), &f); err != nil || f.Version < 1 {
		return f, fmt.Errorf(`.agentfs/%s is damaged: it should hold {"version":%d}`, formatFile, FormatVersion)
	}
	if f.Version > FormatVersion {
		return f, fmt.Errorf("its format version is %d, and this agentfs reads up to version %d: install a newer agentfs",
			f.Version, FormatVersion)
	}
	return f, nil
}

func (s *Store) writeFormat() error {
	_, blobsErr := s.root.Lstat(s.blobs.name)
	_, sessionsErr := s.root.Lstat(s.sessions.name)
	data, err := json.Marshal(format{Version: FormatVersion, Created: blobsErr != nil && sessionsErr != nil})
	if err != nil {
		return err
	}
	if err := os.MkdirAll(s.state.Path("."), dirMode); err != nil {
		return err
	}
	err = s.state.WriteNew(formatFile, append(data, '\n'))
	if errors.Is(err, fs.ErrExist) { // another process came first
		_, err = s.readFormat()
	}
	return err
}
