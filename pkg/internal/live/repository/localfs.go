package repository

import (
	"bytes"
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"

	"go.yaml.in/yaml/v3"
	"sigs.k8s.io/kustomize/api/types"
	"sigs.k8s.io/kustomize/kyaml/filesys"

	"github.com/meshupgrade/kubectl-meshupgrade/pkg/internal/text/decode"
	"github.com/meshupgrade/kubectl-meshupgrade/pkg/internal/text/redact"
)

// maxReads stops a build whose bases multiply each other.
const maxReads = 10_000

// remote matches all that Kustomize would fetch or clone, whether or not a local path has that name.
var remote = regexp.MustCompile(`(?i)^([a-z][a-z0-9+.-]*:[:/]|[^/\s]+@|github\.com[/:])`)

// localFS is the disk as one build sees it. Kustomize has no switch that keeps it off the network,
// so each kustomization comes without the entries that are not local files.
type localFS struct {
	filesys.FileSystem
	read  map[string]bool
	reads int
	// leftOut names those entries, by kustomization.
	leftOut map[string][]string
	// fault is the first that was met, in words that quote no content.
	fault string
	// lenient lets a patch miss, as its object may be among those left out.
	lenient bool
}

func newLocalFS(lenient bool) *localFS {
	return &localFS{
		FileSystem: filesys.MakeFsOnDisk(), read: map[string]bool{}, leftOut: map[string][]string{}, lenient: lenient,
	}
}

func (l *localFS) ReadFile(name string) ([]byte, error) {
	// Kustomize tries each entry as a file, and each name that a kustomization may have.
	if l.IsDir(name) || !l.Exists(name) {
		return nil, os.ErrNotExist
	}
	text, err := readGuarded(name)
	if l.reads++; l.reads > maxReads {
		err = fmt.Errorf("the build passes the limit of %d files", maxReads)
	}
	if err != nil {
		l.fault = cmp.Or(l.fault, err.Error())
		return nil, err
	}
	if l.read[realPath(name)] = true; !isKustomization(name) {
		return text, nil
	}
	var k types.Kustomization
	if err := k.Unmarshal(text); err != nil {
		// It is a resource of that name, or Kustomize will refuse it in the same way.
		return text, nil
	}
	l.confine(&k, name)
	return json.Marshal(k)
}

// confine also rewrites the deprecated fields, about which Kustomize would print warnings.
//
//nolint:staticcheck // Repositories still use those fields.
func (l *localFS) confine(k *types.Kustomization, name string) {
	dir := filepath.Dir(name)
	var left []string
	away := func(entry string) bool {
		if remote.MatchString(entry) {
			bare, _, _ := strings.Cut(entry, "?")
			left = append(left, "remote "+redact.Text(bare))
			return true
		}
		if entry != "" && !filepath.IsAbs(entry) && !l.Exists(filepath.Join(dir, entry)) {
			l.fault = cmp.Or(l.fault, redact.Text(filepath.Join(filepath.Base(dir), entry))+" does not exist")
		}
		return false
	}
	k.FixKustomization()
	var merges []types.Patch
	for _, patch := range k.PatchesStrategicMerge {
		if text := string(patch); strings.ContainsAny(text, "\n{") {
			merges = append(merges, types.Patch{Patch: text})
		} else {
			merges = append(merges, types.Patch{Path: text})
		}
	}
	k.Patches = slices.DeleteFunc(slices.Concat(merges, k.Patches, k.PatchesJson6902),
		func(p types.Patch) bool { return away(p.Path) })
	k.PatchesStrategicMerge, k.PatchesJson6902 = nil, nil
	if l.lenient {
		k.Patches = l.targeted(k.Patches, dir)
	}
	if len(k.CommonLabels) > 0 {
		k.Labels, k.CommonLabels = append(k.Labels, types.Label{Pairs: k.CommonLabels, IncludeSelectors: true}), nil
	}
	for _, list := range []*[]string{&k.Resources, &k.Components, &k.Crds, &k.Configurations} {
		*list = slices.DeleteFunc(*list, away)
	}
	k.Replacements = slices.DeleteFunc(k.Replacements, func(r types.ReplacementField) bool { return away(r.Path) })
	if away(k.OpenAPI["path"]) {
		k.OpenAPI = nil
	}
	for i := range k.ConfigMapGenerator {
		sources := &k.ConfigMapGenerator[i].KvPairSources
		sources.EnvSources = slices.DeleteFunc(sources.EnvSources, away)
		sources.FileSources = slices.DeleteFunc(sources.FileSources, func(source string) bool {
			if _, file, keyed := strings.Cut(source, "="); keyed && !remote.MatchString(source) {
				source = file
			}
			return away(source)
		})
	}
	// No rule reads a Secret's data, and its files are seldom committed.
	for i := range k.SecretGenerator {
		k.SecretGenerator[i].KvPairSources = types.KvPairSources{}
	}
	for _, list := range []*[]string{&k.Generators, &k.Transformers, &k.Validators} {
		*list = slices.DeleteFunc(*list, func(entry string) bool {
			if remote.MatchString(entry) {
				return away(entry)
			}
			text, shown := []byte(entry), "inline"
			if !strings.ContainsAny(entry, "\n{") {
				text, _ = readGuarded(filepath.Join(dir, entry)) // What cannot be read is no built-in.
				shown = entry
			}
			if filepath.IsAbs(entry) || !isLocalBuiltin(text) {
				left = append(left, "plugin "+shown)
				return true
			}
			return false
		})
	}
	for _, chart := range k.HelmCharts {
		left = append(left, "chart "+chart.Name)
	}
	if len(k.Vars) > 0 {
		left = append(left, "vars")
	}
	k.HelmCharts, k.HelmGlobals, k.Vars, k.SortOptions = nil, nil, nil, nil
	if k.BuildMetadata = []string{types.OriginAnnotations}; len(left) > 0 {
		l.leftOut[realPath(name)] = left
	}
}

// targeted gives each merge patch its own object as a target, which Kustomize does not insist on finding.
func (l *localFS) targeted(patches []types.Patch, dir string) (all []types.Patch) {
	for _, patch := range patches {
		text := []byte(patch.Patch)
		if patch.Target == nil && patch.Path != "" {
			text, _ = l.ReadFile(filepath.Join(dir, patch.Path)) // Kustomize will meet the same error.
		}
		roots, err := parseGuarded(text)
		if patch.Target != nil || err != nil || len(roots) == 0 {
			all = append(all, patch)
			continue
		}
		for _, root := range roots {
			var d document
			one := types.Patch{Options: patch.Options}
			if text, err := yaml.Marshal(root); err == nil && root.Decode(&d) == nil {
				one.Patch, one.Target = string(text), &types.Selector{}
				one.Target.Kind, one.Target.Name = d.Kind, regexp.QuoteMeta(d.Metadata.Name)
				one.Target.Namespace = regexp.QuoteMeta(d.Metadata.Namespace)
				if group, _, grouped := strings.Cut(d.APIVersion, "/"); grouped {
					one.Target.Group = regexp.QuoteMeta(group)
				}
			}
			all = append(all, one)
		}
	}
	return all
}

// isLocalBuiltin reports whether a text only configures Kustomize's own plugins, with nothing to fetch.
func isLocalBuiltin(text []byte) bool {
	roots, err := parseGuarded(text)
	return err == nil && len(roots) > 0 && !slices.ContainsFunc(roots, func(root *yaml.Node) bool {
		var d document
		return root.Decode(&d) != nil || d.APIVersion != "builtin" || strings.HasPrefix(d.Kind, "Helm") ||
			namesRemote(root)
	})
}

var address = regexp.MustCompile(`(?i)^([^=\s]*=)?https?:`)

func namesRemote(node *yaml.Node) bool {
	return address.MatchString(node.Value) || node.Tag == "!!binary" || slices.ContainsFunc(node.Content, namesRemote)
}

var errUnsafe = errors.New("is too deep, or has too many aliases")

func parseGuarded(text []byte) (roots []*yaml.Node, _ error) {
	guard := decode.YAMLGuard{MaxDepth: 100, MaxAliased: 100_000}
	for decoder := yaml.NewDecoder(bytes.NewReader(text)); ; {
		var node yaml.Node
		if err := decoder.Decode(&node); errors.Is(err, io.EOF) {
			return roots, nil
		} else if err != nil {
			return roots, err
		}
		for _, root := range node.Content {
			if guard.Check(root) != nil {
				return nil, errUnsafe
			}
			if root.Tag != "!!null" {
				roots = append(roots, root)
			}
		}
	}
}

// readGuarded keeps from Kustomize the aliases that would fill the memory. A generator's file need not be YAML.
func readGuarded(name string) ([]byte, error) {
	raw, err := readSmall(name)
	if err != nil {
		return nil, err
	}
	if text, err := decode.Text(name, raw, maxSmall); err == nil {
		raw = text
	}
	if bytes.Contains(raw, []byte("&")) && bytes.Contains(raw, []byte("*")) {
		if _, err := parseGuarded(raw); errors.Is(err, errUnsafe) {
			return nil, fmt.Errorf("%s %w", filepath.Base(name), err)
		}
	}
	return raw, nil
}

// document is an object as it is written.
type document struct {
	APIVersion string `yaml:"apiVersion"`
	Kind       string
	Metadata   struct{ Name, Namespace string }
	Spec       any
	line       int
}

func documentsOf(name string) (documents []document) {
	text, _ := readGuarded(name)   // The build has read it.
	roots, _ := parseGuarded(text) // And parsed it.
	for _, root := range roots {
		if d := (document{line: root.Line}); root.Decode(&d) == nil {
			documents = append(documents, d)
		}
	}
	return documents
}
