package repository

import (
	"bytes"
	"path"
	"regexp"
	"slices"
	"strings"

	"github.com/meshupgrade/kubectl-meshupgrade/pkg/internal/live/files"
)

// fluxVariable is ${name}, or ${name:=default}. A second $ escapes it.
var fluxVariable = regexp.MustCompile(`\$\$?\{(\w+)(?::?[=-]([^}\n]*))?\}`)

// fluxObject is a Flux Kustomization, a ConfigMap that one may take variables from, or an Argo CD Application.
type fluxObject struct {
	Kind     string
	Metadata struct{ Name string }
	Data     map[string]string
	Spec     struct {
		Path      string
		Source    struct{ Path string }
		Sources   []struct{ Path string }
		PostBuild struct {
			Substitute     map[string]string
			SubstituteFrom []struct{ Kind, Name string } `yaml:"substituteFrom"`
		} `yaml:"postBuild"`
	}
}

// substitute fills in each variable that has one value in the whole folder, or none but its default.
// Any other depends on the cluster.
func (f *folder) substitute(text []byte) []byte {
	// Replacing copies the text, which can be a whole cluster's pods.
	if !bytes.Contains(text, []byte("${")) {
		return text
	}
	return fluxVariable.ReplaceAllFunc(text, func(variable []byte) []byte {
		if f.variables == nil {
			if f.variables = map[string]string{}; len(f.objectsWith("postBuild")) > 0 {
				f.variables = variablesOf(f.objectsWith("postBuild", "ConfigMap"))
			}
		}
		parts := fluxVariable.FindSubmatch(variable)
		switch value, set := f.variables[string(parts[1])]; {
		case bytes.HasPrefix(variable, []byte("$$")):
		case value != "":
			return []byte(value)
		case !set && len(parts[2]) > 0 && !bytes.ContainsAny(parts[2], "\"'\\${"):
			return parts[2]
		}
		return variable
	})
}

// parseFilled takes a text as it is written where its variables do not fit, as a shell script's may not.
func (f *folder) parseFilled(text []byte) (*files.Content, error) {
	if filled := f.substitute(text); !bytes.Equal(filled, text) {
		if content, err := f.parser.Parse(filled); err == nil {
			return content, nil
		}
	}
	return f.parser.Parse(text)
}

// isApplied reports whether a Flux Kustomization or an Application names the folder.
func (f *folder) isApplied(dir string) bool {
	if f.applied == nil {
		f.applied = map[string]bool{}
		for _, o := range f.objectsWith("kustomize.toolkit.fluxcd.io/", "argoproj.io/") {
			for _, source := range append(o.Spec.Sources, o.Spec.Source, struct{ Path string }{o.Spec.Path}) {
				if source.Path != "" {
					f.applied[path.Join(f.root, source.Path)] = true
				}
			}
		}
	}
	return f.applied[dir]
}

// objectsWith returns the objects of the files that hold one of the words.
func (f *folder) objectsWith(words ...string) (objects []fluxObject) {
	for _, name := range f.names {
		text, err := readGuarded(name)
		if err != nil || !slices.ContainsFunc(words, func(w string) bool { return bytes.Contains(text, []byte(w)) }) {
			continue
		}
		roots, _ := parseGuarded(text) // A broken file is reported when its own turn comes.
		for _, root := range roots {
			if o := (fluxObject{}); root.Decode(&o) == nil {
				objects = append(objects, o)
			}
		}
	}
	return objects
}

// variablesOf gives no text for a variable whose values differ, or would change the lines or quoting around it.
func variablesOf(objects []fluxObject) map[string]string {
	variables, named := map[string]string{}, map[string]bool{}
	add := func(values map[string]string) {
		for name, value := range values {
			if earlier, has := variables[name]; has && earlier != value || strings.ContainsAny(value, "\n\"'\\") {
				value = ""
			}
			variables[name] = value
		}
	}
	for _, o := range objects {
		add(o.Spec.PostBuild.Substitute)
		for _, source := range o.Spec.PostBuild.SubstituteFrom {
			named[source.Kind+"/"+source.Name] = true
		}
	}
	for _, o := range objects {
		if o.Kind == "ConfigMap" && named["ConfigMap/"+o.Metadata.Name] {
			add(o.Data)
		}
	}
	return variables
}
