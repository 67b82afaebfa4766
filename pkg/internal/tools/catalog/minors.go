package main

import (
	"fmt"
	"io"
	"io/fs"
	"regexp"
	"slices"
	"strings"
	"time"

	"go.yaml.in/yaml/v3"

	"github.com/meshupgrade/kubectl-meshupgrade/pkg/internal/model/release"
	"github.com/meshupgrade/kubectl-meshupgrade/pkg/internal/model/support"
)

const supportTable = "data/compatibility/supportStatus.yml"

var oldest = release.Embedded().Oldest()

// upstream is Istio's site, and its releases, oldest first.
type upstream struct {
	site     fs.FS
	releases []release.Version
	log      io.Writer
}

func (u upstream) catalog(date support.Date) (c support.Catalog, err error) {
	c = support.Catalog{Kind: support.Kind, Date: date}
	if c.Minors, err = u.minors(date); err != nil {
		return c, fmt.Errorf("%s: %w", supportTable, err)
	}
	if c.Bulletins, err = u.bulletins(); err != nil {
		return c, err
	}
	return c, c.Check()
}

// minors goes by the dates, as the table's "supported" changes only when someone edits it.
func (u upstream) minors(date support.Date) (minors []support.Minor, err error) {
	text, err := fs.ReadFile(u.site, supportTable)
	if err != nil {
		return nil, fmt.Errorf("%w; name a clone of istio/istio.io", err)
	}
	var rows []struct {
		Version     string
		ReleaseDate string `yaml:"releaseDate"`
		EOLDate     string `yaml:"eolDate"`
	}
	if err := yaml.Unmarshal(text, &rows); err != nil {
		return nil, err
	}
	for _, row := range rows {
		version, err := release.Parse(row.Version)
		if err != nil || version.Compare(oldest) < 0 {
			continue // The first row is master.
		}
		minor := support.Minor{Expected: estimate.MatchString(row.EOLDate)}
		if minor.Released, err = parseDate(row.ReleaseDate); err == nil {
			minor.EndOfLife, err = parseDate(row.EOLDate)
		}
		switch patches := u.patchesOf(version); {
		case err != nil:
			return nil, fmt.Errorf("%s: %w", row.Version, err)
		case len(patches) > 0:
			minor.Latest.Version = patches[len(patches)-1]
			minors = append(minors, minor)
		case minor.Released.Before(date):
			return nil, fmt.Errorf("%s is out, but has no tag; run git fetch --tags in Istio's clone", row.Version)
		}
	}
	slices.SortFunc(minors, func(a, b support.Minor) int { return a.Latest.Compare(b.Latest.Version) })
	return minors, nil
}

func (u upstream) patchesOf(minor release.Version) []release.Version {
	minor.AnyPatch = true
	return slices.DeleteFunc(slices.Clone(u.releases), func(v release.Version) bool { return !minor.Admits(v) })
}

var (
	estimate  = regexp.MustCompile(`(?i)~|\(expected\)`)
	monthName = regexp.MustCompile(`([A-Za-z]{3})[a-z]*\.?`)
)

// parseDate reads a date that was typed by hand, such as "Sept 30, 2025" or "~Jun 2027 (Expected)".
func parseDate(typed string) (support.Date, error) {
	text := monthName.ReplaceAllString(estimate.ReplaceAllString(typed, ""), "$1")
	text = strings.Join(strings.Fields(strings.ReplaceAll(text, ",", " ")), " ")
	for _, layout := range []string{"Jan 2 2006", "2 Jan 2006", time.DateOnly} {
		if day, err := time.Parse(layout, text); err == nil {
			return support.Day(day), nil
		}
	}
	month, err := time.Parse("Jan 2006", text)
	if err != nil {
		return support.Date{}, fmt.Errorf("%q is no date that this program knows; teach it to parseDate", typed)
	}
	return support.Month(month), nil
}
