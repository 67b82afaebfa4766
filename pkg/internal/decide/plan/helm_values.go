package plan

import (
	"regexp"
	"strings"

	"github.com/meshupgrade/kubectl-meshupgrade/pkg/internal/model/mesh"
	"github.com/meshupgrade/kubectl-meshupgrade/pkg/internal/model/overlay"
)

var (
	tagPaths     = [][]string{{"tag"}, {"global", "tag"}, {"pilot", "tag"}, {"cni", "tag"}}
	imagePaths   = [][]string{{"image"}, {"pilot", "image"}, {"cni", "image"}, {"global", "proxy", "image"}, {"global", "proxy_init", "image"}}
	addressPaths = [][]string{{"caAddress"}, {"xdsAddress"}, {"global", "caAddress"}, {"meshConfig", "defaultConfig", "discoveryAddress"}}
)

// Carried returns a release's values for another version.
func (r *HelmRelease) Carried(to string) *overlay.Overlay {
	return Unpinned(r.Values, r.Version.String(), to)
}

// Unpinned returns values without what ties them to version from. A variant or a mirror in a pin is kept, with the version replaced.
func Unpinned(values *overlay.Overlay, from, to string) *overlay.Overlay {
	// A pin may be to another version than the chart's.
	version := regexp.MustCompile(regexp.QuoteMeta(from) + `\b|1\.\d\d\.\d+`)
	for _, path := range tagPaths {
		tag, _, _ := strings.Cut(textAt(values, path...), "@")
		if pinned := version.FindString(tag); pinned != "" && pinned != tag {
			values = values.With(strings.Replace(tag, pinned, to, 1), path...)
		} else {
			values = values.With(nil, path...)
		}
	}
	for _, path := range imagePaths {
		image := textAt(values, path...)
		if pinned := version.FindString(image[strings.LastIndex(image, "/")+1:]); pinned != "" {
			values = values.With(withVersion(image, pinned, to), path...)
		}
	}
	return values
}

// Readdressed returns values in which the addresses of one revision's istiod are those of another's.
func Readdressed(values *overlay.Overlay, from, to string) *overlay.Overlay {
	for _, path := range addressPaths {
		if rest, ours := strings.CutPrefix(textAt(values, path...), mesh.Suffixed("istiod", from)+"."); ours {
			values = values.With(mesh.Suffixed("istiod", to)+"."+rest, path...)
		}
	}
	return values
}

func textAt(values *overlay.Overlay, path ...string) string {
	value, _ := values.Get(path...)
	text, _ := value.(string)
	return text
}
