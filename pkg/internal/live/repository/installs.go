package repository

import (
	"bytes"
	"fmt"
	"os"
	"path"
	"slices"
	"strings"

	"github.com/meshupgrade/kubectl-meshupgrade/pkg/internal/decide/checkout"
	"github.com/meshupgrade/kubectl-meshupgrade/pkg/internal/live/files"
)

// maxSmall is far above a file that declares an install, or a part of a Kustomize build.
const maxSmall = 32 << 20

// declares goes by plain words, as a pattern of alternatives reads only a few megabytes a second.
func declares(text []byte) bool {
	return slices.ContainsFunc(
		[]string{"IstioOperator", "HelmRelease", "argoproj.io/v", "\nreleases:", "\nhelmCharts:"},
		func(word string) bool {
			return bytes.Contains(text, []byte(word)) || bytes.HasPrefix(text, []byte(strings.TrimPrefix(word, "\n")))
		},
	)
}

func readSmall(name string) ([]byte, error) {
	if info, err := os.Stat(name); err != nil {
		return nil, err
	} else if !info.Mode().IsRegular() || info.Size() > maxSmall {
		return nil, fmt.Errorf("%s is no ordinary file of at most %d MiB", name, maxSmall>>20)
	}
	return os.ReadFile(name)
}

// installsIn returns the control planes that a text declares. Their values may be in other files of the folder,
// which is nil for a file that was named by itself.
func installsIn(name string, text []byte, f *folder) []checkout.Install {
	has := func(word string) bool { return bytes.Contains(text, []byte(word)) }
	if len(text) > maxSmall || !has("istiod") && !has("IstioOperator") || !declares(text) {
		return nil
	}
	// The editor keeps off a chart's output, and off a name that it does not know. Reading need not.
	own := name
	if !isKustomization(name) {
		own += ".yaml"
	}
	related := map[string][]byte{own: bytes.ReplaceAll(text, []byte("# Source: "), []byte("# "))}
	if f != nil {
		f.addRelated(related, name, text)
		for other, content := range related {
			related[other] = f.substitute(content)
		}
	}
	installs := checkout.Installs(related, own)
	for i := range installs {
		installs[i].File = name
	}
	return installs
}

// addRelated adds the files that a declaration may take values or its chart from.
func (f *folder) addRelated(related map[string][]byte, name string, text []byte) {
	has := func(word string) bool { return bytes.Contains(text, []byte(word)) }
	needsSource := has("chartRef") && !has("oci://")
	for _, other := range f.names {
		near := path.Dir(other) == path.Dir(name) && (has("valuesFrom") || needsSource)
		if other == name || isKustomization(other) || !near && !has(path.Base(other)) {
			continue
		}
		if content, err := files.Load(other, nil); err == nil && len(content) < maxSmall {
			related[other] = content
			needsSource = needsSource && !(near && isIstiodSource(content))
			// Argo CD names a values file from the repository's root.
			if relative, inside := strings.CutPrefix(other, f.root+"/"); inside && has("/"+relative) {
				related[relative] = content
			}
		}
	}
	if needsSource {
		for _, other := range f.istiodSources() {
			related[other], _ = files.Load(other, nil) // It was read before.
		}
	}
}

func isIstiodSource(text []byte) bool {
	return bytes.Contains(text, []byte("OCIRepository")) && bytes.Contains(text, []byte("/istiod"))
}

func (f *folder) istiodSources() []string {
	if f.sources == nil {
		f.sources = []string{}
		for _, name := range f.names {
			if text, err := readSmall(name); err == nil && isIstiodSource(text) {
				f.sources = append(f.sources, name)
			}
		}
	}
	return f.sources
}
