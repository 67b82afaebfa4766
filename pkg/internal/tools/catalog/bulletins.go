package main

import (
	"fmt"
	"io/fs"
	"path"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"go.yaml.in/yaml/v3"

	"github.com/meshupgrade/kubectl-meshupgrade/pkg/internal/model/release"
	"github.com/meshupgrade/kubectl-meshupgrade/pkg/internal/model/support"
)

const (
	bulletinPages = "content/en/news/security/istio-security-2*/index.md"
	patchPages    = "content/en/news/releases/*/announcing-*/index.md"
)

var (
	bulletinLink  = regexp.MustCompile(`istio-security-\d{4}-\d{3}`)
	versionInText = regexp.MustCompile(`\d+\.\d+(\.\d+)?`)
	plainRange    = regexp.MustCompile(`^\d+\.\d+(\.\d+)?( to \d+\.\d+\.\d+)?$`)
	olderInRange  = regexp.MustCompile(`(?i)^all releases prior to \d+\.\d+(\.0)?$`)
	olderInText   = regexp.MustCompile(`(?i)older, unsupported\s+(istio\s+)?releases\s+are\s+also\s+affected`)
)

// bulletins returns those that name a version from the oldest minor on.
func (u upstream) bulletins() (all []support.Bulletin, err error) {
	linking, err := u.linkingPatches()
	if err != nil {
		return nil, err
	}
	pages, _ := fs.Glob(u.site, bulletinPages) // The pattern is sound.
	for _, page := range pages {
		// A page that was copied from another can keep its title, so the folder names it.
		name := path.Base(path.Dir(page))
		bulletin, err := u.bulletin(page, strings.ToUpper(name), linking[name])
		if err != nil {
			return nil, fmt.Errorf("%s: %w", page, err)
		}
		if len(bulletin.Affects) > 0 {
			all = append(all, bulletin)
		}
	}
	return all, nil
}

// linkingPatches returns, for each bulletin, the patches whose notes link to it.
func (u upstream) linkingPatches() (map[string][]release.Version, error) {
	linking := map[string][]release.Version{}
	pages, _ := fs.Glob(u.site, patchPages) // The pattern is sound.
	for _, page := range pages {
		patch, err := release.Parse(strings.TrimPrefix(path.Base(path.Dir(page)), "announcing-"))
		if err != nil || patch.AnyPatch {
			continue
		}
		text, err := fs.ReadFile(u.site, page)
		if err != nil {
			return nil, err
		}
		for _, name := range bulletinLink.FindAllString(strings.ToLower(string(text)), -1) {
			linking[name] = append(linking[name], patch)
		}
	}
	return linking, nil
}

func (u upstream) bulletin(page, id string, linking []release.Version) (b support.Bulletin, err error) {
	text, err := fs.ReadFile(u.site, page)
	if err != nil {
		return b, err
	}
	var front struct {
		CVSS, PublishDate string
		Releases          []string
	}
	// The front matter is the first YAML document, and the rest is never parsed.
	header, body, _ := strings.Cut(string(text), "\n---")
	if err := yaml.Unmarshal([]byte(header), &front); err != nil {
		return b, err
	}
	b = support.Bulletin{ID: id, OlderToo: olderInText.MatchString(body)}
	if _, err := strconv.ParseFloat(front.CVSS, 64); err == nil {
		b.CVSS = front.CVSS
	}
	for _, entry := range front.Releases {
		var named []release.Version
		for _, word := range versionInText.FindAllString(entry, -1) {
			version, _ := release.Parse(word) // What is no version counts as an old one.
			named = append(named, version)
		}
		switch {
		case len(named) == 0:
			fmt.Fprintf(u.log, "%s: left out %q, which names no version\n", id, entry)
		case named[len(named)-1].Compare(oldest) < 0:
		case olderInRange.MatchString(entry):
			b.OlderToo = true
		case plainRange.MatchString(entry) && named[0].Minor == named[len(named)-1].Minor:
			affected, err := u.affected(id, named[0], named[len(named)-1], linking)
			if err != nil {
				return b, err
			}
			b.Affects = append(b.Affects, affected)
		default:
			return b, fmt.Errorf("%q is no range that this program knows; teach it to bulletin", entry)
		}
	}
	if len(b.Affects) == 0 {
		return b, nil
	}
	slices.SortFunc(b.Affects, func(x, y support.Range) int { return x.First.Compare(y.First.Version) })
	b.Published, err = parseDate(front.PublishDate)
	return b, err
}

// affected ends a range at the first patch whose notes link to the bulletin, or else at the patch after its last.
func (u upstream) affected(id string, first, last release.Version, linking []release.Version) (support.Range, error) {
	patches := u.patchesOf(first)
	from := func(v release.Version) release.Version {
		if i := slices.IndexFunc(patches, func(p release.Version) bool { return p.Compare(v) >= 0 }); i >= 0 {
			return patches[i]
		}
		return release.Version{}
	}
	var fixed release.Version
	if !last.AnyPatch {
		fixed = from(release.Version{Major: last.Major, Minor: last.Minor, Patch: last.Patch + 1})
	}
	linking = slices.DeleteFunc(slices.Clone(linking), func(v release.Version) bool {
		return v.Minor != first.Minor || v.Patch <= first.Patch
	})
	if first.AnyPatch = false; len(linking) > 0 {
		announced := slices.MinFunc(linking, release.Version.Compare)
		linked := from(announced)
		if !linked.Known() {
			return support.Range{}, fmt.Errorf("%s has no tag; run git fetch --tags in Istio's clone", announced)
		}
		if linked != fixed {
			fmt.Fprintf(u.log, "%s: its range ends at %s, but the notes of %s have the fix\n", id, last, linked)
		}
		// A range that runs into its fix names the step to take, and not the first patch affected.
		if fixed = linked; fixed.Patch <= last.Patch {
			first.Patch = 0
		}
	}
	return support.Range{First: support.Patch{Version: first}, Fixed: support.Patch{Version: fixed}}, nil
}
