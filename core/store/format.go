package store

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"regexp"
)

// FormatVersion is the newest store format that this build reads and writes.
const FormatVersion = 3

// firstFormat is what a store starts as, so that every release can open it until
// it holds something that they could misread.
const firstFormat = 1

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

// Format returns the store's own format version, or 0 if that cannot be read.
func (s *Store) Format() int {
	f, _ := s.readFormat()
	return f.Version
}

var versionDigit = regexp.MustCompile(`(?i)"version"\s*:\s*([1-3])\b`)

// RaiseFormat sets the store's version to FormatVersion, so that earlier releases
// refuse it. Call it before storing anything that they could misread.
func (s *Store) RaiseFormat() error {
	if s.raised.Load() {
		return nil
	}
	data, err := s.state.ReadFile(formatFile)
	if err != nil {
		return err
	}
	at := versionDigit.FindSubmatchIndex(data)
	if at == nil {
		return fmt.Errorf(".agentfs/%s no longer says version 1, 2 or 3", formatFile)
	}
	f, err := s.state.OpenFile(formatFile, os.O_WRONLY)
	if err != nil {
		return err
	}
	defer f.Close()
	// One byte in place cannot be torn, needs no room, and keeps the inode that
	// processes hold locks on.
	if err = f.WriteAllAt([]byte{'0' + FormatVersion}, int64(at[2])); err == nil {
		err = f.Sync()
	}
	s.raised.Store(err == nil)
	return err
}

func (s *Store) readFormat() (format, error) {
	var f format
	data, err := s.state.ReadFile(formatFile)
	if err != nil {
		return f, err
	}
	if err := json.Unmarshal(bytes.TrimPrefix(data, []byte("\ufeff")), &f); err != nil || f.Version < 1 {
		return f, fmt.Errorf(`.agentfs/%s is damaged: it should hold {"version":%d}`, formatFile, firstFormat)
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
	data, err := json.Marshal(format{Version: firstFormat, Created: blobsErr != nil && sessionsErr != nil})
	if err != nil {
		return err
	}
	if err := os.MkdirAll(s.state.Path("."), dirMode); err != nil {
		return err
	}
	err = s.state.WriteFile(formatFile, append(data, '\n'), NoReplace)
	if errors.Is(err, fs.ErrExist) { // another process came first
		_, err = s.readFormat()
	}
	return err
}
