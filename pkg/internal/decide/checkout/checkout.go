// Package checkout makes an upgrade's changes in the files that a mesh is deployed from.
package checkout

import (
	"bytes"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/meshupgrade/kubectl-meshupgrade/pkg/api"
	"github.com/meshupgrade/kubectl-meshupgrade/pkg/internal/model/settings"
	"github.com/meshupgrade/kubectl-meshupgrade/pkg/internal/model/source"
	"github.com/meshupgrade/kubectl-meshupgrade/pkg/internal/text/splice"
)

// Result is what Edit has made of a folder.
type Result struct {
	// Files holds only those that change. One without content, nil, is to be deleted.
	Files map[string][]byte
	// Placed names, for each field of each change, the file that now holds the new value, or is "".
	Placed   [][]string
	Problems []api.Problem
}

// editor makes the changes one by one.
type editor struct {
	*folder
	changes  []source.Change
	releases settings.Releases
	// tagLists and picks are taken before the first edit, so that the order of the changes does not matter.
	tagLists []splice.Spelling
	picks    [][]pick

	// change is the one being made.
	change source.Change
	placed []string
}

// Edit makes each change in full or not at all. Paths are relative, with slashes. It does not change its arguments.
func Edit(files map[string][]byte, changes []source.Change, releases settings.Releases) Result {
	e := &editor{folder: read(files), changes: changes, releases: releases}
	e.tagLists = e.spelledTags()
	for _, change := range changes {
		e.picks = append(e.picks, e.pickValuesFiles(change))
	}
	result := Result{Files: map[string][]byte{}}
	saved := make([]splice.File, len(e.files))
	for i, change := range changes {
		for j, file := range e.files {
			saved[j] = *file
		}
		e.change, e.placed = change, make([]string, len(change.Fields))
		if err := e.edit(i); err != nil {
			for j, file := range e.files {
				*file = saved[j]
			}
			clear(e.placed)
			problem := api.Problem{Object: change.Object, Reason: err.Error(), Fix: byHand}
			if refused, ok := errors.AsType[refusal](err); ok {
				problem.Fix = refused.fix
			}
			result.Problems = append(result.Problems, problem)
		}
		if change.Kind == source.ReleaseKind {
			e.index()
		}
		result.Placed = append(result.Placed, e.placed)
	}
	for _, file := range e.files {
		if e.emptied[file] && len(file.Documents()) == 0 {
			result.Files[file.Name] = nil
		} else if content := file.Bytes(); !bytes.Equal(content, files[file.Name]) {
			result.Files[file.Name] = content
		}
	}
	return result
}

func (e *editor) edit(i int) error {
	if e.change.Action != api.SourceRemove && !slices.ContainsFunc(e.change.Fields, known) {
		return nil
	}
	switch e.change.Kind {
	case source.ReleaseKind:
		return e.editRelease(i)
	case source.OperatorKind:
		return e.editOperator()
	}
	return e.editObject()
}

const byHand = "make this change by hand"

// refusal is an error with a better fix than byHand.
type refusal struct{ reason, fix string }

func (r refusal) Error() string { return r.reason }

// at puts a place before an error of splice.
func at(node splice.Node, err error) error {
	if err != nil {
		return fmt.Errorf("%s %w", node, err)
	}
	return nil
}

func ambiguous[T any](places []T) error {
	return refusal{
		"more than one place could be meant: " + listed(places),
		"give --checkout the folder of this cluster alone, or " + byHand,
	}
}

func listed[T any](places []T) string {
	const most = 10
	var names []string
	for _, place := range places[:min(len(places), most)] {
		names = append(names, fmt.Sprint(place))
	}
	if len(places) > most {
		names = append(names, fmt.Sprintf("and %d more", len(places)-most))
	}
	return strings.Join(names, ", ")
}

func filter[T any](all []T, keep func(T) bool) []T {
	return slices.DeleteFunc(slices.Clone(all), func(item T) bool { return !keep(item) })
}
