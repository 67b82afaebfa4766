// Package support holds what changes between this plugin's releases: Istio's support dates, latest patches and
// security bulletins.
package support

import (
	"slices"
	"time"

	"github.com/meshupgrade/kubectl-meshupgrade/pkg/internal/model/release"
)

// Catalog is the facts of one day. The zero value knows nothing.
type Catalog struct {
	Kind string `yaml:"kind"`
	Date Date   `yaml:"date"`
	// Minors and Bulletins are oldest first.
	Minors    []Minor    `yaml:"minors"`
	Bulletins []Bulletin `yaml:"bulletins"`
	// Today is the day to judge on. It is no part of the file.
	Today time.Time `yaml:"-"`
}

// Minor is the life of one Istio minor.
type Minor struct {
	Latest    Patch `yaml:"latest"`
	Released  Date  `yaml:"released"`
	EndOfLife Date  `yaml:"endOfLife"`
	// Expected is set until upstream has confirmed the end.
	Expected bool `yaml:"expected,omitempty"`
}

// Bulletin is one of Istio's security bulletins.
type Bulletin struct {
	ID        string `yaml:"id"`
	Published Date   `yaml:"published"`
	CVSS      string `yaml:"cvss,omitempty"`
	// Affects has one range for each minor, oldest first.
	Affects []Range `yaml:"affects"`
	// OlderToo is set where it names every minor before those too.
	OlderToo bool `yaml:"olderToo,omitempty"`
}

// Range is the affected patches of one minor. Fixed is unknown where the minor got no fix.
type Range struct {
	First Patch `yaml:"first"`
	Fixed Patch `yaml:"fixed,omitempty"`
}

const (
	day = 24 * time.Hour
	// oldAfter is two of upstream's usual gaps between patches.
	oldAfter = 60 * day
	// notice is the time that a team needs for one more upgrade.
	notice = 60 * day
)

// On returns the catalog as it is to be judged at a time.
func (c Catalog) On(now time.Time) Catalog {
	c.Today = now
	return c
}

// Old reports whether patches and bulletins are likely to have come since.
func (c Catalog) Old() bool { return len(c.Minors) > 0 && c.Today.Sub(c.Date.first) > oldAfter }

// MinorOf returns the facts about a version's minor, if there are any.
func (c Catalog) MinorOf(v release.Version) (Minor, bool) {
	i := slices.IndexFunc(c.Minors, func(m Minor) bool { return m.Latest.sameMinor(v) })
	if i < 0 {
		return Minor{}, false
	}
	return c.Minors[i], true
}

// Predates reports whether a version is older than every minor that is listed.
func (c Catalog) Predates(v release.Version) bool {
	return len(c.Minors) > 0 && v.Major == c.Minors[0].Latest.Major && v.Minor < c.Minors[0].Latest.Minor
}

// Latest returns the newest known patch of a version's minor, or else the version itself.
func (c Catalog) Latest(v release.Version) release.Version {
	if minor, known := c.MinorOf(v); known {
		return minor.Latest.Version
	}
	return v
}

// Ended reports whether the minor's last day is over.
func (m Minor) Ended(now time.Time) bool { return !now.Before(m.EndOfLife.after()) }

// EndsSoon reports whether the minor could end within two months, or has.
func (m Minor) EndsSoon(now time.Time) bool { return m.EndOfLife.first.Sub(now) < notice }

// Naming returns the bulletins that name a version.
func (c Catalog) Naming(v release.Version) []Bulletin {
	return c.bulletins(func(b Bulletin) bool { return b.names(v) })
}

// Reopened returns the bulletins whose fix from has, and to lacks.
func (c Catalog) Reopened(from, to release.Version) []Bulletin {
	return c.bulletins(func(b Bulletin) bool {
		fixed := b.FixFor(from)
		return b.names(to) && fixed.Known() && from.Compare(fixed) >= 0
	})
}

// Unassessed returns the bulletins that leave a version out because its minor had ended. It may well be affected.
func (c Catalog) Unassessed(v release.Version) []Bulletin {
	minor, known := c.MinorOf(v)
	return c.bulletins(func(b Bulletin) bool {
		return known && b.predatedBy(v) && !b.OlderToo && minor.Ended(b.Published.first)
	})
}

func (c Catalog) bulletins(keep func(Bulletin) bool) []Bulletin {
	return slices.DeleteFunc(slices.Clone(c.Bulletins), func(b Bulletin) bool { return !keep(b) })
}

// FixFor returns the first patch of a version's minor that has the fix. It is unknown if there is none.
func (b Bulletin) FixFor(v release.Version) release.Version {
	affected, _ := b.rangeFor(v)
	return affected.Fixed.Version
}

func (b Bulletin) rangeFor(v release.Version) (Range, bool) {
	i := slices.IndexFunc(b.Affects, func(r Range) bool { return r.First.sameMinor(v) })
	if i < 0 {
		return Range{}, false
	}
	return b.Affects[i], true
}

func (b Bulletin) names(v release.Version) bool {
	r, listed := b.rangeFor(v)
	if !listed {
		return b.OlderToo && b.predatedBy(v)
	}
	return v.Patch >= r.First.Patch && (!r.Fixed.Known() || v.Patch < r.Fixed.Patch)
}

// predatedBy reports whether a version's minor is older than all that the bulletin lists.
func (b Bulletin) predatedBy(v release.Version) bool {
	return v.Known() && len(b.Affects) > 0 && v.Minor < b.Affects[0].First.Minor
}

// IDs names bulletins.
func IDs(bulletins []Bulletin) (ids []string) {
	for _, b := range bulletins {
		ids = append(ids, b.ID)
	}
	return ids
}
