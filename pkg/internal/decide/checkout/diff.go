package checkout

import (
	"maps"
	"regexp"
	"slices"
	"strings"

	"github.com/aymanbagabas/go-udiff"

	"github.com/meshupgrade/kubectl-meshupgrade/pkg/internal/model/settings"
	"github.com/meshupgrade/kubectl-meshupgrade/pkg/internal/text/redact"
	"github.com/meshupgrade/kubectl-meshupgrade/pkg/internal/text/splice"
)

// Diff is a unified diff of the files in after, where nil stands for a deleted one. It is redacted, so it is for
// reading and not for patch.
func Diff(before, after map[string][]byte) string {
	plain := strings.NewReplacer("\uFEFF", "", "\r\n", "\n").Replace
	var all strings.Builder
	for _, name := range slices.Sorted(maps.Keys(after)) {
		old, now, label := plain(string(before[name])), plain(string(after[name])), "b/"+name
		if after[name] == nil {
			label = "/dev/null"
		}
		// The only error is for edits that do not fit the text, and these were made from it.
		diff, _ := udiff.ToUnified("a/"+name, label, old, udiff.Lines(old, now), 1)
		header, hunks, differs := strings.Cut(diff, "\n@@")
		if !differs {
			continue
		}
		// A line may be a credential only by those around it, so they are looked for in the whole file.
		private := slices.Concat(privateIn(old, ""), privateIn(now, ""))
		slices.SortFunc(private, func(a, b string) int { return len(b) - len(a) })
		for _, value := range private {
			hunks = strings.ReplaceAll(hunks, value, "redacted")
		}
		all.WriteString(header)
		for line := range strings.Lines("\n@@" + hunks) {
			all.WriteString(redact.Text(line))
		}
	}
	return all.String()
}

// versionLike texts, and very short ones, are passed over: they would be hidden wherever else they stand too.
var versionLike = regexp.MustCompile(`^(v?\d+[.-]\d+[.-]\d+|.{0,5})$`)

// privateIn returns each line of the values in a YAML text that could be credentials.
func privateIn(text, path string) (lines []string) {
	var walk func(value any, path string)
	walk = func(value any, path string) {
		switch value := value.(type) {
		case map[string]any:
			for key, inner := range value {
				if name, named := value["name"].(string); named && key == "value" {
					key = name
				} else if value["kind"] == "Secret" && strings.HasSuffix(strings.ToLower(key), "data") &&
					key != "metadata" {
					key = "secret"
				} else if key == "name" {
					continue
				}
				walk(inner, path+"."+key)
			}
		case []any:
			for _, item := range value {
				walk(item, path)
			}
		case string:
			if settings.PrivatePath(path) {
				for line := range strings.Lines(value) {
					if line = strings.TrimSpace(line); !versionLike.MatchString(line) && !redact.Harmless(line) {
						lines = append(lines, line)
					}
				}
			} else if strings.HasSuffix(path, ".values") || strings.HasSuffix(path, ".patch") {
				lines = append(lines, privateIn(value, path)...)
			}
		}
	}
	if file, err := splice.Parse("", []byte(text)); err == nil {
		for _, document := range file.Documents() {
			walk(document.Value(), path)
		}
	}
	redact.Replace(text, func(credential string) string {
		walk(credential, "secret")
		return ""
	})
	return lines
}
