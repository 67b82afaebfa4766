package precheck

import (
	"errors"
	"fmt"
	"path"
	"slices"
	"strings"

	"github.com/meshupgrade/kubectl-meshupgrade/pkg/api"
	"github.com/meshupgrade/kubectl-meshupgrade/pkg/internal/model/release"
	"github.com/meshupgrade/kubectl-meshupgrade/pkg/internal/model/snapshot"
)

var (
	filesOnlyRule = Rule{
		ID: "files-only", Severity: api.SeverityNote,
		Summary: "Manifests do not show what runs, what is ready, or what a chart or another repository adds. " +
			"So nothing was concluded from an object's absence or status.",
		Fix: "Before canary, run precheck on the cluster or on a saved snapshot.",
	}
	brokenManifestRule = Rule{
		ID: "manifest-broken", Severity: api.SeverityUnknown,
		Summary: "A manifest in a folder cannot be read, so it was not judged.",
		Fix:     "Correct it, or waive this if the file is never applied.",
	}
	notJudgedRule = Rule{
		ID: "variant-not-judged", Severity: api.SeverityUnknown,
		Summary: "One of several variants in the files could not be judged.",
		Fix:     "Give --snapshot the folders of one cluster at a time.",
	}
	alreadyThereRule = Rule{
		ID: "variant-upgraded", Severity: api.SeverityNote,
		Summary: "One of several variants in the files is already at the target or beyond, so it was not judged.",
		Fix:     "If an older version still runs there, give it with --from.",
	}
)

func (r Rule) finding(objects ...api.Object) api.Finding {
	f := api.Finding{Rule: r.ID, Severity: r.Severity, Summary: r.Summary, Fix: r.Fix}
	if f.Objects = append([]api.Object{}, objects...); r.Severity == api.SeverityUnknown {
		f.CouldBe = api.SeverityBlocker
	}
	return f
}

// filesOnly is the one note on what manifests cannot show.
func filesOnly(in Input) api.Finding {
	f := filesOnlyRule.finding()
	if in.From == nil && in.Declared == nil && in.Overlay == nil {
		f.Fix += " Pass Istio's settings with -f."
	}
	if in.Mesh.Snapshot.KubeVersion == "" {
		f.Fix += " Pass the Kubernetes version with --kube-version."
	}
	return f
}

const brokenPrefix = "Not judged: "

func brokenManifest(file api.SkippedFile) api.Finding {
	f := brokenManifestRule.finding(
		api.Object{Kind: "File", Name: path.Base(file.Path), File: file.Path, Line: max(file.Line, 1)})
	f.Summary = brokenPrefix + file.Detail + "."
	return f
}

// Broken returns the error that a precheck ends with if it met a manifest that cannot be read.
func Broken(report *api.PrecheckReport) error {
	var all []error
	for _, f := range report.Findings {
		for _, file := range f.Objects {
			if f.Rule == brokenManifestRule.ID && !f.Waived {
				all = append(all, fmt.Errorf("%s: %s", file.File,
					strings.TrimSuffix(strings.TrimPrefix(f.Summary, brokenPrefix), ".")))
			}
		}
	}
	return errors.Join(all...)
}

// AlreadyThere is the finding for a variant that has nothing to upgrade.
func AlreadyThere(version release.Version, objects ...api.Object) api.Finding {
	f := alreadyThereRule.finding(objects...)
	f.Summary = "One variant of the files is already at " + version.AsGiven() + ", so it was not judged."
	return f
}

// NotJudged is the finding for a variant that was refused while others were not.
func NotJudged(err error, objects ...api.Object) api.Finding {
	f := notJudgedRule.finding(objects...)
	f.Summary = "One variant of the files was not judged: " + err.Error() + "."
	return f
}

// Join makes one report of those on several variants, and of findings on the files themselves.
// The first report gives the versions and the route.
func Join(reports []*api.PrecheckReport, files *api.Files, waivers Waivers, extra ...api.Finding) *api.PrecheckReport {
	joined := *reports[0]
	joined.Findings, joined.Advisories, joined.Files = []api.Finding{}, nil, files
	var findings []api.Finding
	unrendered := map[string]bool{}
	for _, file := range files.Skipped {
		switch file.Reason {
		case api.SkipBroken:
			extra = append(extra, brokenManifest(file))
		case api.SkipTemplate, api.SkipPatch, api.SkipNotBuilt, api.SkipLeftOut:
			unrendered[file.Path] = true
		}
	}
	for _, f := range extra {
		findings = append(findings, waivers.apply(f)...)
	}
	for _, r := range reports {
		findings = append(findings, r.Findings...)
		joined.Workloads, joined.Namespaces = max(joined.Workloads, r.Workloads), max(joined.Namespaces, r.Namespaces)
		joined.RulesPassed = min(joined.RulesPassed, r.RulesPassed)
		for _, advisory := range r.Advisories {
			if !slices.Contains(joined.Advisories, advisory) {
				joined.Advisories = append(joined.Advisories, advisory)
			}
		}
	}
	for _, f := range findings {
		i := slices.IndexFunc(joined.Findings, func(other api.Finding) bool {
			return f.Rule == other.Rule && f.Severity == other.Severity && f.Waived == other.Waived &&
				f.Blocks == other.Blocks && f.Summary == other.Summary &&
				(f.Fix == other.Fix || f.Rule == filesOnlyRule.ID)
		})
		if i < 0 {
			joined.Findings = append(joined.Findings, f)
		} else if len(f.Objects) > 0 {
			objects := slices.Concat(joined.Findings[i].Objects, f.Objects)
			slices.SortFunc(objects, api.Object.Compare)
			joined.Findings[i].Objects = slices.Compact(objects)
		}
	}
	joined.Findings = worstOnly(joined.Findings)
	for i, f := range joined.Findings {
		// A base with many overlays is still one place to edit.
		joined.Findings[i].Objects = slices.CompactFunc(f.Objects, func(a, b api.Object) bool {
			a.BuiltBy = b.BuiltBy
			return a == b
		})
		if f.Rule == filesOnlyRule.ID && len(unrendered) > 0 {
			joined.Findings[i].Summary += fmt.Sprintf(" Templates, patches or Kustomize folders that were not "+
				"rendered in full may hide more: %d in all.", len(unrendered))
			joined.Findings[i].Fix = "Render those, and add the result with another --snapshot. " + f.Fix
		}
	}
	slices.SortStableFunc(joined.Findings, worstFirst)
	joined.Verdict = verdict(joined.Findings)
	return &joined
}

// worstOnly names an object once where variants say the same of it with different severities.
func worstOnly(findings []api.Finding) []api.Finding {
	kept := []api.Finding{}
	for _, f := range findings {
		named := len(f.Objects)
		f.Objects = slices.DeleteFunc(slices.Clone(f.Objects), func(object api.Object) bool {
			return slices.ContainsFunc(findings, func(worse api.Finding) bool {
				return worse.Rule == f.Rule && rank(worse.Severity) > rank(f.Severity) && worse.Summary == f.Summary &&
					worse.Waived == f.Waived && slices.ContainsFunc(worse.Objects, func(other api.Object) bool {
					other.BuiltBy = object.BuiltBy
					return other == object
				})
			})
		})
		if named == 0 || len(f.Objects) > 0 {
			kept = append(kept, f)
		}
	}
	return kept
}

// Unfilled reports whether a manifest's value holds a variable, so that its spelling says nothing yet.
func Unfilled(s *snapshot.Snapshot, value string) bool {
	return s.Manifests && strings.Contains(value, "${")
}
