package settings

import (
	"regexp"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/meshupgrade/kubectl-meshupgrade/pkg/internal/model/mesh"
	"github.com/meshupgrade/kubectl-meshupgrade/pkg/internal/model/overlay"
	"github.com/meshupgrade/kubectl-meshupgrade/pkg/internal/model/release"
	"github.com/meshupgrade/kubectl-meshupgrade/pkg/internal/model/step"
)

// Release is a Helm release as it was last deployed.
type Release struct {
	mesh.ReleaseName
	// Chart is the chart's published name, such as istiod.
	Chart   string
	Version release.Version
	// Number is what Helm calls the revision.
	Number int
	// Values are those that the user supplied.
	Values  *overlay.Overlay
	Objects []*unstructured.Unstructured
	// Pending is set while a Helm run is changing it, or after one has died doing so.
	Pending *Pending
}

// Pending is the record of a Helm run that has not ended.
type Pending struct {
	Run    step.HelmRun
	Secret step.Delete
}

// First reports whether the run was an install, so that no other record knows the release's objects.
func (p *Pending) First() bool { return strings.HasSuffix(p.Secret.Name, ".v1") }

// Releases holds each release once.
type Releases []*Release

// Named returns the first release of a name, or nil.
func (all Releases) Named(name mesh.ReleaseName) *Release {
	if i := slices.IndexFunc(all, func(r *Release) bool { return r.ReleaseName == name }); i >= 0 {
		return all[i]
	}
	return nil
}

// DefaultRevision returns where a base release points the default validator, or "" if it renders none.
func (r *Release) DefaultRevision() string {
	if _, set := r.Values.Get("defaultRevision"); !set {
		return mesh.Default
	}
	return r.Values.Text("defaultRevision")
}

// Tags returns an istiod release's revisionTags.
func (r *Release) Tags() []string {
	value, _ := r.Values.Get("revisionTags")
	items, _ := value.([]any)
	tags := []string{}
	for _, item := range items {
		if tag, ok := item.(string); ok {
			tags = append(tags, tag)
		}
	}
	return tags
}

var (
	tagPaths   = [][]string{{"tag"}, {"global", "tag"}, {"pilot", "tag"}, {"cni", "tag"}}
	imagePaths = [][]string{
		{"image"}, {"pilot", "image"}, {"cni", "image"}, {"global", "proxy", "image"},
		{"global", "proxy_init", "image"},
	}
	addressPaths = [][]string{
		{"caAddress"}, {"xdsAddress"}, {"global", "caAddress"}, {"meshConfig", "defaultConfig", "discoveryAddress"},
	}
)

// PinPaths lead to the values that can tie a release to a version.
func PinPaths() [][]string { return slices.Concat(tagPaths, imagePaths) }

// AddressPaths lead to the values that can name a revision's istiod.
func AddressPaths() [][]string { return slices.Clone(addressPaths) }

// Carried returns a release's values for another version.
func (r *Release) Carried(to string) *overlay.Overlay {
	return Unpinned(r.Values, r.Version.String(), to)
}

// Unpinned returns values without what ties them to version from.
// A variant or a mirror in a pin is kept, with the version replaced. Under leads to the values, if they are nested.
func Unpinned(values *overlay.Overlay, from, to string, under ...string) *overlay.Overlay {
	// A pin may be to another version than the chart's.
	version := regexp.MustCompile(regexp.QuoteMeta(from) + `\b|1\.\d\d\.\d+`)
	for _, path := range tagPaths {
		path = slices.Concat(under, path)
		tag, _, _ := strings.Cut(values.Text(path...), "@")
		if pinned := version.FindString(tag); pinned != "" && pinned != tag {
			values = values.With(strings.Replace(tag, pinned, to, 1), path...)
		} else {
			values = values.With(nil, path...)
		}
	}
	for _, path := range imagePaths {
		path = slices.Concat(under, path)
		image := values.Text(path...)
		if pinned := version.FindString(image[strings.LastIndex(image, "/")+1:]); pinned != "" {
			values = values.With(WithVersion(image, pinned, to), path...)
		}
	}
	return values
}

// Readdressed returns values in which the addresses of one revision's istiod are those of another's.
func Readdressed(values *overlay.Overlay, from, to string) *overlay.Overlay {
	for _, path := range addressPaths {
		if rest, ours := strings.CutPrefix(values.Text(path...), mesh.Suffixed("istiod", from)+"."); ours {
			values = values.With(mesh.Suffixed("istiod", to)+"."+rest, path...)
		}
	}
	return values
}

// WithVersion changes the version in an image's tag, and drops the digest that would override it.
// Other images stay as they are.
func WithVersion(image, from, to string) string {
	tagged, _, _ := strings.Cut(image, "@")
	if colon := strings.LastIndex(tagged, ":"); colon > strings.LastIndex(tagged, "/") &&
		strings.Contains(tagged[colon:], from) {
		return tagged[:colon] + strings.Replace(tagged[colon:], from, to, 1)
	}
	return image
}
