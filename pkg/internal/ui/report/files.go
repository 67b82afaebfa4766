package report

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

func filesSummary(f *api.Files) string {
	text := fmt.Sprintf("Judged %s from %s", plural(f.Objects, "object"), plural(f.Read, "file"))
	if len(f.Built) > 0 {
		text += ", with " + plural(len(f.Built), "Kustomize folder") + " built"
	}
	if f.Variants > 1 {
		text += fmt.Sprintf(", in %d variants as objects of one name differ", f.Variants)
	}
	var passed []string
	if f.OtherObjects > 0 {
		passed = append(passed, plural(f.OtherObjects, "object")+" that no rule reads")
	}
	if f.OtherFiles > 0 {
		passed = append(passed, plural(f.OtherFiles, "file")+" of other types")
	}
	return text + "." + labelled(" Passed over ", strings.Join(passed, " and "), ".")
}

// fileList is one sort of thing that was found in the files.
type fileList struct {
	label   string
	entries []string
}

func fileLists(f *api.Files) []fileList {
	lists := []fileList{{label: "Istio's settings"}}
	for _, in := range f.Installs {
		lists[0].entries = append(lists[0].entries,
			in.String()+labelled(" at ", in.Version, "")+labelled(" (", in.Note, ")"))
	}
	for _, sort := range skipLabels {
		list := fileList{label: sort.label}
		for _, file := range f.Skipped {
			if file.Reason != sort.reason {
				continue
			}
			entry := file.Path
			if file.Line > 0 {
				entry += fmt.Sprintf(":%d", file.Line)
			}
			if file.Reason != api.SkipBroken {
				entry += labelled(" (", file.Detail, ")")
			}
			list.entries = append(list.entries, entry)
		}
		lists = append(lists, list)
	}
	return slices.DeleteFunc(lists, func(l fileList) bool { return len(l.entries) == 0 })
}

// Long reports whether Text leaves some out, unless it is asked for all.
func (l fileList) Long() bool { return len(l.entries) > pathsNamed }

func (l fileList) Text(all bool) string {
	shown, more := l.entries, ""
	if !all && l.Long() {
		shown, more = shown[:pathsNamed], " "+andMore(len(shown)-pathsNamed)
	}
	return fmt.Sprintf("%s (%d): %s%s", l.label, len(l.entries), strings.Join(shown, ", "), more)
}

func (g *page) files(f *api.Files) {
	if f == nil {
		return
	}
	g.gap()
	lists, title := fileLists(f), "Files"
	if !g.wide && slices.ContainsFunc(lists, fileList.Long) {
		title += " (-o wide lists all)"
	}
	g.heading(title)
	g.paragraph("  ", filesSummary(f))
	for _, list := range lists {
		g.paragraph("  - ", list.Text(g.wide))
	}
}

func (m *markdown) files(f *api.Files) {
	if f == nil {
		return
	}
	m.block("## Files")
	m.block("- %s", plain(filesSummary(f)))
	for _, list := range fileLists(f) {
		fmt.Fprintf(m, "- %s\n", plain(list.Text(false)))
	}
}
