package release

import "testing"

func TestBackportsCountWithinTheirMinor(t *testing.T) {
	comes, goes := row("1.25.5 1.26.4 1.27.1", "", ""), row("1.24.3", "1.29.5 1.30.2", "")
	for text, want := range map[string][2]bool{
		"1.24.2": {false, false}, "1.24.9": {false, true}, "1.25.4": {false, true}, "1.25.5": {true, true},
		"1.26.0": {false, true}, "1.26.4": {true, true}, "1.27.0": {false, true}, "1.28.0": {true, true},
		"1.29.5": {true, false}, "1.30.1": {true, true}, "1.30.2": {true, false}, "1.31.0": {true, false},
		"latest": {true, false},
	} {
		v, _ := Parse(text) // The last is not known.
		if got := [2]bool{v.Has(comes), v.Has(goes)}; got != want {
			t.Errorf("%s: got %v, want %v", text, got, want)
		}
	}
}
