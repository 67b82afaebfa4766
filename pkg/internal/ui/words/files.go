package words

import (
	"fmt"
	"slices"
	"strings"

	"github.com/meshupgrade/kubectl-meshupgrade/pkg/api"
)

// pathsNamed is how many paths of one sort are named without -o wide.
const pathsNamed = 4

// skipLabels is in order: what may hide config comes first.
var skipLabels = []struct {
	reason api.SkipReason
	label  string
}{
	{api.SkipBroken, "Broken"},
	{api.SkipNotBuilt, "Not built by Kustomize, so their files were judged one by one"},
	{api.SkipLeftOut, "Built without what is not a local file"},
	{api.SkipTemplate, "Templates, which need rendering"},
	{api.SkipPatch, "Patches, which need rendering"},
	{api.SkipOverridden, "Replaced by an object of that name in a later --snapshot"},
	{api.SkipNoManifest, "No manifests"},
	{api.SkipNotEntered, "Hidden or linked, and not read"},
}

func FilesSummary(f *api.Files) string {
	text := fmt.Sprintf("Judged %s from %s", Plural(f.Objects, "object"), Plural(f.Read, "file"))
	if len(f.Built) > 0 {
		text += ", with " + Plural(len(f.Built), "Kustomize folder") + " built"
	}
	if f.Variants > 1 {
		text += fmt.Sprintf(", in %d variants as objects of one name differ", f.Variants)
	}
	var passed []string
	if f.OtherObjects > 0 {
		passed = append(passed, Plural(f.OtherObjects, "object")+" that no rule reads")
	}
	if f.OtherFiles > 0 {
		passed = append(passed, Plural(f.OtherFiles, "file")+" of other types")
	}
	return text + "." + Labelled(" Passed over ", strings.Join(passed, " and "), ".")
}

// FileList is one sort of thing that was found in the files.
type FileList struct {
	label   string
	entries []string
}

func FileLists(f *api.Files) []FileList {
	lists := []FileList{{label: "Istio's settings"}}
	for _, in := range f.Installs {
		lists[0].entries = append(lists[0].entries,
			in.String()+Labelled(" at ", in.Version, "")+Labelled(" (", in.Note, ")"))
	}
	for _, sort := range skipLabels {
		list := FileList{label: sort.label}
		for _, file := range f.Skipped {
			if file.Reason != sort.reason {
				continue
			}
			entry := file.Path
			if file.Line > 0 {
				entry += fmt.Sprintf(":%d", file.Line)
			}
			if file.Reason != api.SkipBroken {
				entry += Labelled(" (", file.Detail, ")")
			}
			list.entries = append(list.entries, entry)
		}
		lists = append(lists, list)
	}
	return slices.DeleteFunc(lists, func(l FileList) bool { return len(l.entries) == 0 })
}

// Long reports whether Text leaves some out, unless it is asked for all.
func (l FileList) Long() bool { return len(l.entries) > pathsNamed }

func (l FileList) Text(all bool) string {
	shown, more := l.entries, ""
	if !all && l.Long() {
		shown, more = shown[:pathsNamed], " "+AndMore(len(shown)-pathsNamed)
	}
	return fmt.Sprintf("%s (%d): %s%s", l.label, len(l.entries), strings.Join(shown, ", "), more)
}
