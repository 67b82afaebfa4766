package release

import "strings"

// Capability is something that only some versions do. Code asks these, and compares no version numbers of its own.
type Capability struct {
	// From has the first version with it, and Until the first without. Several, oldest first, mean a backport: each
	// counts within its minor, and the last for all later ones too.
	From, Until []Version
	// Source is where upstream shows it, in istio/istio unless it says otherwise.
	Source string
}

// Has reports whether a version has a capability. One that is not known is taken to be recent.
func (v Version) Has(c Capability) bool {
	if !v.Known() {
		return len(c.Until) == 0
	}
	return v.reached(c.From) && !v.reached(c.Until)
}

// EndOf returns the first patch of a version's minor that no longer has a capability. It is unknown if there is none.
func (v Version) EndOf(c Capability) Version {
	for _, end := range c.Until {
		if end.Major == v.Major && end.Minor == v.Minor {
			return end
		}
	}
	return Version{}
}

func (v Version) reached(firsts []Version) bool {
	for i, first := range firsts {
		if v.Compare(first) >= 0 && (i == len(firsts)-1 || v.Major == first.Major && v.Minor == first.Minor) {
			return true
		}
	}
	return false
}

// Between is a capability that a table of rules spells out for itself, in the form of a row.
func Between(from, until string) Capability { return row(from, until, "") }

// row reads a line of the table, whose versions are separated by spaces.
func row(from, until, source string) Capability {
	versions := func(text string) (all []Version) {
		for word := range strings.FieldsSeq(text) {
			version, err := Parse(word)
			if err != nil {
				panic(err)
			}
			all = append(all, version)
		}
		return all
	}
	return Capability{versions(from), versions(until), source}
}
