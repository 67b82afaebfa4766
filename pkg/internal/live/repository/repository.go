// Package repository turns the arguments of --snapshot into the snapshots to judge. It reads local files only.
package repository

import (
	"cmp"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/meshupgrade/kubectl-meshupgrade/pkg/api"
	"github.com/meshupgrade/kubectl-meshupgrade/pkg/internal/decide/checkout"
	"github.com/meshupgrade/kubectl-meshupgrade/pkg/internal/live/files"
	"github.com/meshupgrade/kubectl-meshupgrade/pkg/internal/model/snapshot"
)

// Contents is what the arguments hold.
type Contents struct {
	// Variants has one entry, unless objects of one name differ within an argument.
	Variants []Variant
	// Files is nil where all of it came from a cluster.
	Files *api.Files
}

// Variant is a set of objects that could be in one cluster. Its snapshot says whether they are manifests.
type Variant struct {
	Snapshot *snapshot.Snapshot
	// Install is nil where the files declare no control plane.
	Install *checkout.Install
	// Places gives each object of a manifest again, once for every file and line that it is written at.
	Places map[api.Object][]api.Object
}

// unit is what is applied together: a file, or what a Kustomize folder builds.
type unit struct {
	// argument counts from 0, and folders lead from there to the unit.
	argument int
	folders  []string
	content  *files.Content
	// places has an entry for each of the content's objects, or none if they came from a cluster.
	places   []api.Object
	installs []checkout.Install
}

type reader struct {
	parser files.Parser
	units  []*unit
	report api.Files
}

// Read takes files, folders and, for "-", standard input. A later argument overrides an earlier one.
// What is wrong inside a folder is no error here: it is among the skipped files.
func Read(paths []string, stdin io.Reader) (*Contents, error) {
	r := &reader{}
	var names []string
	for i, path := range paths {
		first := len(r.units)
		var err error
		if info, unknown := os.Stat(path); path != "-" && unknown == nil && info.IsDir() {
			err = r.addFolder(path)
		} else {
			err = r.addFile(path, stdin)
		}
		if err != nil {
			return nil, err
		}
		settle(r.units[first:], i)
		names = append(names, files.Name(path))
	}
	r.report.Skipped = append(r.report.Skipped, overridden(r.units)...)
	variants, err := variantsOf(r.units)
	if err != nil {
		return nil, fmt.Errorf("%s: %w", strings.Join(names, ", "), err)
	}
	for _, v := range variants {
		v.Snapshot.Cluster = cmp.Or(v.Snapshot.Cluster, strings.Join(names, ", "))
	}
	return &Contents{Variants: variants, Files: r.summary(len(variants))}, nil
}

// addFile reads one that was named by itself, of which nothing may be skipped.
func (r *reader) addFile(path string, stdin io.Reader) error {
	if isKustomization(path) {
		return fmt.Errorf("%s is a kustomization; to have it built, give its folder: %s", path, filepath.Dir(path))
	}
	text, err := files.Load(path, stdin)
	if err != nil {
		return err
	}
	name := filepath.ToSlash(filepath.Clean(files.Name(path)))
	content, err := r.parser.Whole(files.Name(path), text)
	if err != nil {
		return err
	}
	r.report.Read++
	if !slices.ContainsFunc(content.Objects, func(o files.Object) bool { return o.Listed || o.Saved }) {
		for _, o := range takeShadowed(content) {
			r.units = append(r.units, plainUnit(name, &files.Content{Objects: []files.Object{o}}))
		}
		r.report.Skipped = append(r.report.Skipped, withUnrendered(nil, name, text)...)
	}
	r.units = append(r.units, plainUnit(name, content))
	r.units[len(r.units)-1].installs = installsIn(name, text, nil)
	return nil
}

func plainUnit(name string, content *files.Content) *unit {
	u := &unit{content: content}
	for _, o := range content.Objects {
		place := o.Resource.Ref(o)
		place.File, place.Line = name, o.Line
		u.places = append(u.places, place)
	}
	return u
}

// settle decides whether an argument is what a cluster listed. A list that lies among manifests is just more of them.
func settle(units []*unit, argument int) {
	written := slices.ContainsFunc(units, func(u *unit) bool {
		return slices.ContainsFunc(u.content.Objects, func(o files.Object) bool { return !o.Listed && !o.Saved })
	})
	for _, u := range units {
		u.argument = argument
		listed := slices.ContainsFunc(u.content.Objects, func(o files.Object) bool { return o.Listed })
		if u.content.HoldsSnapshot() || listed && !written {
			u.places, u.installs = nil, nil
			continue
		}
		for i := range u.content.Objects {
			u.content.Objects[i].Listed = false
		}
	}
}

func (r *reader) summary(variants int) *api.Files {
	report := r.report
	for _, u := range r.units {
		if report.Objects += len(u.places); report.First == "" && len(u.places) > 0 {
			report.First = u.places[0].File
		}
		report.OtherObjects += u.content.Others
		for _, in := range u.installs {
			entry := api.Install{Object: in.Object}
			if in.Version.Known() {
				entry.Version = in.Version.AsGiven()
			}
			if in.Partial {
				entry.Note = "some of its values are variables, or are not in the files"
			}
			if !slices.Contains(report.Installs, entry) {
				report.Installs = append(report.Installs, entry)
			}
		}
	}
	holdsAny := func(u *unit) bool { return len(u.content.Objects) > 0 || u.content.HoldsSnapshot() }
	if report.Objects+len(report.Installs)+len(report.Skipped) == 0 && variants == 1 &&
		slices.ContainsFunc(r.units, holdsAny) {
		return nil
	}
	slices.SortStableFunc(report.Skipped, func(a, b api.SkippedFile) int {
		return cmp.Or(cmp.Compare(a.Path, b.Path), cmp.Compare(a.Line, b.Line))
	})
	report.Variants, report.Skipped = variants, slices.Compact(report.Skipped)
	return &report
}
