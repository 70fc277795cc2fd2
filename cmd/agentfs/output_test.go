package main

import (
	"os"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func TestTableAlignsByColumnsOfTheTerminal(t *testing.T) {
	rows := table{{"NAME", "SIZE"}}
	rows.add("日本語", "1")
	rows.add("a\tb\x1b", "2")
	assert.Equal(t, "NAME    SIZE\n日本語  1\na b�    2\n", rows.String())
}

func TestFailedOutputIsRemembered(t *testing.T) {
	readOnly, err := os.Open(os.DevNull)
	require.NoError(t, err)
	defer readOnly.Close()
	stdout := os.Stdout
	defer func() { os.Stdout, outputErr = stdout, nil }()

	os.Stdout = readOnly
	require.NoError(t, run([]string{"gc", "--store", t.TempDir()}))
	assert.Error(t, outputErr)
}
