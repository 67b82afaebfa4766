package support

import (
	"fmt"
	"time"

	"go.yaml.in/yaml/v3"

	"github.com/meshupgrade/kubectl-meshupgrade/pkg/internal/model/release"
)

const monthOnly = "2006-01"

// Date is a day in UTC, or a month where upstream has named no day.
type Date struct {
	first      time.Time
	wholeMonth bool
}

// Day returns the date of a day.
func Day(t time.Time) Date { return Date{first: t} }

// Month returns the date of a whole month, given its first day.
func Month(first time.Time) Date { return Date{first: first, wholeMonth: true} }

// Before reports whether d begins before other does.
func (d Date) Before(other Date) bool { return d.first.Before(other.first) }

// IsZero reports whether the date is missing.
func (d Date) IsZero() bool { return d.first.IsZero() }

func (d Date) after() time.Time {
	if d.wholeMonth {
		return d.first.AddDate(0, 1, 0)
	}
	return d.first.Add(day)
}

// String gives 2026-11-09, or 2027-06.
func (d Date) String() string {
	if d.wholeMonth {
		return d.first.Format(monthOnly)
	}
	return d.first.Format(time.DateOnly)
}

// MarshalYAML writes what String gives.
func (d Date) MarshalYAML() (any, error) { return d.String(), nil }

// UnmarshalYAML reads what String gives.
func (d *Date) UnmarshalYAML(node *yaml.Node) (err error) {
	layout := time.DateOnly
	if d.wholeMonth = len(node.Value) == len(monthOnly); d.wholeMonth {
		layout = monthOnly
	}
	if d.first, err = time.Parse(layout, node.Value); err != nil {
		return fmt.Errorf("line %d: write the date like 2026-11-09, or a month like 2027-06", node.Line)
	}
	return nil
}

// Patch is a version with its patch.
type Patch struct{ release.Version }

func (p Patch) sameMinor(v release.Version) bool { return p.Major == v.Major && p.Minor == v.Minor }

// IsZero reports whether the version is missing.
func (p Patch) IsZero() bool { return !p.Known() }

// MarshalYAML writes what String gives.
func (p Patch) MarshalYAML() (any, error) { return p.String(), nil }

// UnmarshalYAML reads a release such as 1.31.4.
func (p *Patch) UnmarshalYAML(node *yaml.Node) (err error) {
	if p.Version, err = release.Parse(node.Value); err != nil || p.AnyPatch || p.Suffix != "" {
		return fmt.Errorf("line %d: write the version with its patch and no ending, like 1.31.4", node.Line)
	}
	return nil
}
