package repository

import (
	"bytes"
	"regexp"
	"strings"
)

// fluxVariable is ${name}, or ${name:=default}.
var fluxVariable = regexp.MustCompile(`\$\{(\w+)(:?[=-][^}\n]*)?\}`)

// fluxObject is a Flux Kustomization, or a ConfigMap that one may take variables from.
type fluxObject struct {
	Kind     string
	Metadata struct{ Name string }
	Data     map[string]string
	Spec     struct {
		PostBuild struct {
			Substitute     map[string]string
			SubstituteFrom []struct{ Kind, Name string } `yaml:"substituteFrom"`
		} `yaml:"postBuild"`
	}
}

// substitute fills in each variable that has one value in the whole folder. Any other depends on the cluster.
func (f *folder) substitute(text []byte) []byte {
	return fluxVariable.ReplaceAllFunc(text, func(variable []byte) []byte {
		if f.variables == nil {
			f.variables = variablesOf(f.fluxObjects())
		}
		if value := f.variables[string(fluxVariable.FindSubmatch(variable)[1])]; value != "" {
			return []byte(value)
		}
		return variable
	})
}

func (f *folder) fluxObjects() (objects []fluxObject) {
	for _, name := range f.names {
		text, err := readGuarded(name)
		if err != nil || !bytes.Contains(text, []byte("postBuild")) && !bytes.Contains(text, []byte("ConfigMap")) {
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
