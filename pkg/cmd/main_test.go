package cmd

import (
	"os"
	"testing"
)

// TestMain stops the calendar, so that no test meets a finding because a minor has ended since it was written.
func TestMain(m *testing.M) {
	if err := os.Setenv(todayVariable, "2026-11-20"); err != nil {
		panic(err)
	}
	m.Run()
}
