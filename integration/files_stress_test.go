//go:build stress

package integration

import "testing"

func TestStressFilesSurviveKills(t *testing.T) { killWhileWritingFiles(t, 200) }

func TestStressAdoptSurvivesKills(t *testing.T) { killWhileAdopting(t, 60) }

func TestStressMergeSurvivesKills(t *testing.T) { killWhileMerging(t, 40) }
