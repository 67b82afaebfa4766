package report

import (
	"fmt"
	"slices"
	"strings"
)

// Format is a value of -o.
type Format string

// The formats that every command has. Wide is Table with nothing summarised.
const (
	Table Format = "table"
	Wide  Format = "wide"
	JSON  Format = "json"
	YAML  Format = "yaml"
)

// The formats that only some commands have.
const (
	Markdown Format = "markdown"
	JUnit    Format = "junit"
	SARIF    Format = "sarif"
	// Diff shows each change of proxy-diff as a unified diff.
	Diff Format = "diff"
)

// ColorMode is a value of --color.
type ColorMode string

// The colour modes. ColorAuto decides for each stream.
const (
	ColorAuto   ColorMode = "auto"
	ColorAlways ColorMode = "always"
	ColorNever  ColorMode = "never"
)

// Options says how to print. The zero value gives tables, coloured at a terminal.
type Options struct {
	Format Format
	Color  ColorMode
	// ClusterFlags are added to each suggested command, so that pasting it acts on the same cluster.
	ClusterFlags string
}

// ParseFormat reads -o. Extra are the formats that only the calling command has, and renders itself.
func ParseFormat(text string, extra ...Format) (Format, error) {
	return choose("output format", text, append([]Format{Table, Wide, JSON, YAML}, extra...))
}

// ParseColor reads --color.
func ParseColor(text string) (ColorMode, error) {
	return choose("--color value", text, []ColorMode{ColorAuto, ColorAlways, ColorNever})
}

// choose takes an empty text for the first choice.
func choose[T ~string](what, text string, choices []T) (T, error) {
	if text == "" {
		return choices[0], nil
	}
	if slices.Contains(choices, T(text)) {
		return T(text), nil
	}
	names := make([]string, len(choices))
	for i, choice := range choices {
		names[i] = string(choice)
	}
	last := len(names) - 1
	return "", fmt.Errorf("unknown %s %q: use %s or %s", what, text, strings.Join(names[:last], ", "), names[last])
}
