package repository

import (
	"bytes"
	"regexp"
	"slices"
	"strings"

	"go.yaml.in/yaml/v3"

	"github.com/meshupgrade/kubectl-meshupgrade/pkg/api"
)

var (
	istioAPI    = regexp.MustCompile(`^(networking|security|telemetry|extensions)\.istio\.io/`)
	istioInText = regexp.MustCompile(`(?m)^[\s-]*apiVersion: *["']?` + istioAPI.String()[1:])
)

// withUnrendered adds the documents that become Istio's config only in another program's hands.
// They are valid, so nothing else would name them.
func withUnrendered(skipped []api.SkippedFile, name string, text []byte) []api.SkippedFile {
	if len(text) > maxSmall || !mayBeUnrendered(text) {
		return skipped
	}
	roots, _ := parseGuarded(text) // A broken file is among the skipped already.
	for _, root := range roots {
		if reason, detail := unrendered(root); reason != "" {
			skipped = slices.DeleteFunc(skipped, func(s api.SkippedFile) bool { return s.Reason == api.SkipNoManifest })
			skipped = append(skipped, api.SkippedFile{Path: name, Line: root.Line, Reason: reason, Detail: detail})
		}
	}
	return skipped
}

// mayBeUnrendered spares most files a second parse.
func mayBeUnrendered(text []byte) bool {
	return slices.ContainsFunc([]string{"istio", "EnvoyFilter", "sailoperator.io/"},
		func(word string) bool { return bytes.Contains(text, []byte(word)) })
}

func unrendered(root *yaml.Node) (_ api.SkipReason, detail string) {
	apiVersion, kind := field(root, "apiVersion").Value, field(root, "kind").Value
	isIstiod := func(chart *yaml.Node) bool { return field(chart, "name").Value == "istiod" }
	switch {
	case kind == "" && slices.ContainsFunc(field(root, "dependencies").Content, isIstiod):
		return api.SkipTemplate, "a chart that includes istiod"
	case kind == "Istio" && strings.HasPrefix(apiVersion, "sailoperator.io/"):
		return api.SkipTemplate, "the Sail operator's settings"
	case strings.HasPrefix(apiVersion, "kustomize.toolkit.fluxcd.io/"):
		if holds(field(field(root, "spec"), "patches"), func(n *yaml.Node) bool {
			return strings.Contains(n.Value, "istio") || n.Value == "EnvoyFilter"
		}) {
			return api.SkipPatch, "a Flux Kustomization that patches Istio"
		}
	case kind == "" || strings.HasSuffix(kind, "List") || kind == "Snapshot" || kind == "CustomResourceDefinition":
	case slices.ContainsFunc([]string{"spec", "data", "objects"},
		func(key string) bool { return holds(field(root, key), isIstioObject) }):
		return api.SkipTemplate, "Istio objects inside another object"
	}
	return "", ""
}

func isIstioObject(node *yaml.Node) bool {
	return istioAPI.MatchString(field(node, "apiVersion").Value) && field(node, "spec").Kind != 0 ||
		istioInText.MatchString(node.Value)
}

func holds(node *yaml.Node, test func(*yaml.Node) bool) bool {
	return test(node) || slices.ContainsFunc(node.Content, func(child *yaml.Node) bool { return holds(child, test) })
}

// field returns an empty node where there is none.
func field(node *yaml.Node, key string) *yaml.Node {
	for i := 0; node.Kind == yaml.MappingNode && i+1 < len(node.Content); i += 2 {
		if node.Content[i].Value == key {
			return node.Content[i+1]
		}
	}
	return &yaml.Node{}
}
