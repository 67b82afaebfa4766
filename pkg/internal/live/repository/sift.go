package repository

import (
	"bytes"
	"errors"
	"regexp"
	"slices"
	"strconv"

	corev1 "k8s.io/api/core/v1"

	"github.com/meshupgrade/kubectl-meshupgrade/pkg/api"
	"github.com/meshupgrade/kubectl-meshupgrade/pkg/internal/live/files"
	"github.com/meshupgrade/kubectl-meshupgrade/pkg/internal/model/mesh"
)

// These go by the text, as they must also tell what a document that does not parse was meant to be.
var (
	separator = regexp.MustCompile(`(?m)^---([ \t].*)?$`)
	comment   = regexp.MustCompile(`(?m)(^|[ \t])#.*$`)
	header    = regexp.MustCompile(`\bapiVersion["']?\s*:`)
	// ownKey finds the keys that begin an object, but not those nested in values or in a playbook.
	ownKey = regexp.MustCompile(
		`(?m)(?:^|\A\s*(?:\[\s*)?\{\s*|^\s*"|[{,]")["']?(apiVersion|kind|metadata|items)["']?\s*:[ \t]*["']?([\w./-]*)`)
	clusterGroup = regexp.MustCompile(`^(apps|batch|meshupgrade|.*\.istio\.io|.*\.?networking\.k8s\.io)/`)
	placeholder  = regexp.MustCompile(`(?m)\{\{|\{%|%\{|<%|ENC\[AES256_GCM,|` +
		`(^\s*|[:,\[-] +["']?|\[)(\$[{(]|\$[A-Za-z_]|<[A-Za-z][^>\n]*>|__[A-Z]|@[A-Z]|\.\.\.$)`)
	// dollarWord is a variable of Flux, of a shell or of Kubernetes. Alone on a line, it may stand for any YAML.
	dollarWord = regexp.MustCompile(`\$(\{[^}\n]*\}|\([^)\n]*\)|[A-Za-z_]\w*)`)
	dollarLine = regexp.MustCompile(`(?m)^\s*(?:` + dollarWord.String() + `)\s*$`)
	patchMark  = regexp.MustCompile(`(?m)^\s*(- +|\[?\s*\{\s*)?"?op"?: *"?(add|remove|replace)\b`)
	linePart   = regexp.MustCompile(`^line (\d+)`)
	// generated declares istiod for each of several clusters, which only Argo CD knows.
	generated = regexp.MustCompile(`(?s)kind: *ApplicationSet.*\bistiod\b`)
)

// sift returns the whole objects in a file, and says what else it holds.
func (f *folder) sift(name string, text []byte) (*files.Content, []api.SkippedFile) {
	var skipped []api.SkippedFile
	content, err := f.parseFilled(text)
	if err != nil {
		content, skipped = f.siftDocuments(name, text)
	}
	content.Objects = slices.DeleteFunc(content.Objects, func(o files.Object) bool {
		if isPatch(o) {
			skipped = append(skipped, api.SkippedFile{Path: name, Line: o.Line, Reason: api.SkipPatch})
			content.Documents--
		}
		return isPatch(o)
	})
	if len(text) < maxSmall && generated.Match(text) {
		skipped = append(skipped, api.SkippedFile{Path: name, Reason: api.SkipTemplate, Detail: "an ApplicationSet"})
	}
	if content.Documents == 0 && len(skipped) == 0 {
		skipped = append(skipped, api.SkippedFile{Path: name, Reason: api.SkipNoManifest})
	}
	return content, skipped
}

// siftDocuments reports the first document of each sort that it skips.
func (f *folder) siftDocuments(name string, text []byte) (all *files.Content, skipped []api.SkippedFile) {
	all = &files.Content{}
	start, lines := 0, 0
	for _, end := range append(separator.FindAllIndex(text, -1), []int{len(text)}) {
		document := text[start:end[0]]
		if content, err := f.parseFilled(document); err == nil {
			all.Append(content, lines)
		} else if file := explain(name, document, lines, err); !slices.ContainsFunc(skipped,
			func(earlier api.SkippedFile) bool { return earlier.Reason == file.Reason }) {
			skipped = append(skipped, file)
		}
		start, lines = end[0], lines+bytes.Count(document, []byte("\n"))
	}
	// Among manifests, a document that is none is a slip, such as a stray separator.
	for i, file := range skipped {
		switch {
		case file.Reason == api.SkipNoManifest && all.Documents > 0 && !placeholder.Match(text):
			skipped[i].Reason = api.SkipBroken
		case file.Reason != api.SkipBroken:
			if skipped[i].Detail = ""; all.Documents == 0 {
				skipped[i].Line = 0
			}
		}
	}
	return all, skipped
}

// explain takes the error of a document that follows some lines.
func explain(name string, document []byte, lines int, err error) api.SkippedFile {
	file := api.SkippedFile{Path: name, Line: lines + 1, Reason: reasonFor(document, err), Detail: err.Error()}
	if found := linePart.FindStringSubmatch(file.Detail); found != nil {
		line, _ := strconv.Atoi(found[1]) // It is all digits.
		file.Line = lines + line
		file.Detail = "line " + strconv.Itoa(file.Line) + file.Detail[len(found[0]):]
	}
	return file
}

func reasonFor(document []byte, err error) api.SkipReason {
	document = comment.ReplaceAll(document, nil)
	keys := map[string]string{}
	for _, found := range ownKey.FindAllSubmatch(document, 100) {
		if _, has := keys[string(found[1])]; !has {
			keys[string(found[1])] = string(found[2])
		}
	}
	has := func(key string) bool { _, found := keys[key]; return found }
	manifest := has("apiVersion") && (has("kind") || has("metadata") || has("items")) ||
		clusterGroup.MatchString(keys["apiVersion"]) || files.ReadsKind(keys["kind"]) && has("metadata")
	switch {
	case placeholder.Match(document) && (manifest || header.Match(document)) && !brokenAnyway(document):
		return api.SkipTemplate
	case errors.Is(err, files.ErrNoContainers) || patchMark.Match(document) && !manifest ||
		bytes.Contains(document, []byte("$patch")):
		return api.SkipPatch
	case manifest:
		return api.SkipBroken
	}
	return api.SkipNoManifest
}

// brokenAnyway reports whether a document is no YAML whatever its variables stand for.
// Many a plain manifest holds a $(NAME) or a line of shell.
func brokenAnyway(document []byte) bool {
	filled := dollarWord.ReplaceAll(document, []byte("x"))
	if dollarLine.Match(document) || placeholder.Match(filled) {
		return false
	}
	_, err := parseGuarded(filled)
	return err != nil
}

// isPatch knows one that changes a workload's containers by their lack of an image.
func isPatch(o files.Object) bool {
	w := mesh.NewWorkload(o.Object)
	return w != nil && !o.Listed && !o.Saved && len(w.Template.Labels) == 0 &&
		slices.ContainsFunc(w.Template.Spec.Containers, func(c corev1.Container) bool { return c.Image == "" })
}
