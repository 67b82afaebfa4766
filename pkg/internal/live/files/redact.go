package files

import (
	"encoding/json"
	"reflect"
	"regexp"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/runtime"
	"sigs.k8s.io/yaml"

	"github.com/meshupgrade/kubectl-meshupgrade/pkg/internal/model/snapshot"
	"github.com/meshupgrade/kubectl-meshupgrade/pkg/internal/text/redact"
)

var (
	// Other tools' annotations can hold anything, a copy of the whole object included.
	readAnnotation = regexp.MustCompile(`^(([a-z0-9.-]+\.)?(istio\.io|k8s\.io|helm\.sh|prometheus\.io|cni\.cncf\.io)|` +
		`((kubectl|deployment|service|service\.beta|app)\.)?kubernetes\.io)/`)
	// filterName is what rules look for in a plugin's config.
	filterName = regexp.MustCompile(`istio_authn`)

	injectedContainers = []string{"istio-proxy", "istio-init", "istio-validation"}
)

// redactor takes credentials out of objects, which it is given as JSON trees and changes in place.
type redactor struct {
	credential func(name string) bool
	scrub      func(text string) string
	document   func(text string) string
	// ownContainer is that of istiod or the CNI agent, while the object is one of theirs.
	ownContainer string
	// numbers counts the distinct values that were taken out, in the order in which they were met.
	numbers map[string]int
}

func newRedactor() *redactor {
	r := &redactor{credential: memoized(redact.Name), numbers: map[string]int{}}
	r.scrub, r.document = memoized(r.freeText), memoized(r.embedded)
	return r
}

// place is what the keys above a value say about it.
type place struct {
	// untyped is set where no schema says that a number is no credential.
	untyped bool
	// secret is set below a key that names a credential, and header below one that holds headers.
	secret, header bool
	// item is set for a direct item of a list.
	item bool
}

func (r *redactor) object(kind string, labels map[string]string, tree map[string]any) {
	switch r.ownContainer = ""; {
	case labels["app"] == "istiod":
		r.ownContainer = "discovery"
	case labels["k8s-app"] == "istio-cni-node":
		r.ownContainer = "install-cni"
	}
	delete(tree, "binaryData")
	if kind == "Secret" {
		delete(tree, "stringData")
		for name := range fields(tree["data"]) {
			fields(tree["data"])[name] = ""
		}
	}
	for name, value := range inOrder(tree) {
		if data := fields(value); name == "data" && data != nil {
			r.variables(data)
		} else {
			tree[name] = r.walk(name, value, place{})
		}
	}
}

func (r *redactor) walk(name string, node any, at place) any {
	switch name {
	case "labels", "matchLabels", "matchExpressions", "selector", "nodeSelector", "tolerations", "image":
		return node
	case "managedFields":
		return nil
	case "pluginConfig", "key_values", "keyValues",
		"includeAdditionalHeadersInCheck", "include_additional_headers_in_check":
		return r.blank(node)
	}
	switch value := node.(type) {
	case string:
		return r.text(name, value, at)
	case json.Number, float64:
		if at.untyped && r.credential(name) {
			return r.blank(node)
		}
	case []any:
		at.item = true
		for i, item := range value {
			if name == "containers" || name == "initContainers" || name == "ephemeralContainers" {
				r.container(fields(item))
			}
			value[i] = r.walk(name, item, at)
		}
	case map[string]any:
		r.mapping(name, value, at)
	}
	return node
}

func (r *redactor) text(name, value string, at place) string {
	inline := strings.HasPrefix(name, "inline") || name == "value"
	switch {
	case (r.credential(name) || at.secret && inline) && !redact.Harmless(value):
		return r.standIn(value)
	case strings.Contains(value, `"kty"`):
		return r.scrub(value) // The private parts of a JSON Web Key have one-letter names.
	case strings.HasPrefix(value, "{"), name == "value" && strings.Contains(value, "\n"):
		return r.document(value)
	case strings.ContainsAny(value, " :=") || strings.Contains(value, "eyJ"):
		return r.scrub(value)
	}
	return value
}

func (r *redactor) mapping(name string, object map[string]any, at place) {
	lower := strings.ToLower(name)
	at.secret = at.secret || r.credential(name)
	at.untyped = at.untyped || name == "value"
	at.header = at.header || strings.Contains(lower, "header") ||
		lower == "initialmetadata" || lower == "initial_metadata" || name == "queryParams"
	switch {
	case strings.HasSuffix(lower, "annotations"):
		r.annotations(object)
		return
	case name == "terminated":
		delete(object, "message") // It may be the end of the container's log.
	case name == "vmConfig":
		for _, variable := range items(object["env"]) {
			r.blankFields(fields(variable), "value")
		}
	// The Gateway API lists names and values, where Istio has a map.
	case at.header && !at.item && (name == "set" || name == "add"):
		r.blankHeaders(object)
	case name == "headers" || name == "withoutHeaders" || name == "queryParams":
		for header, match := range inOrder(object) {
			if !redact.RoutingHeader(header) {
				r.blankFields(fields(match), "exact", "prefix", "regex")
			}
		}
	}
	// A header, a variable or a policy's condition, as a name with its value.
	for _, field := range []string{"name", "key"} {
		subject, _ := object[field].(string)
		switch {
		case subject == "":
		case (at.header || strings.HasPrefix(subject, "request.headers[")) && !redact.RoutingHeader(subject):
			r.blankFields(object, "value", "values", "notValues", "raw_value",
				"exact_match", "prefix_match", "string_match", "exactMatch", "stringMatch")
		case r.credential(subject):
			if value, _ := object["value"].(string); !redact.Harmless(value) {
				object["value"] = r.standIn(value)
			}
		}
	}
	at.item = false
	for key, value := range inOrder(object) {
		object[key] = r.walk(key, value, at)
	}
}

func (r *redactor) annotations(annotations map[string]any) {
	for name, value := range inOrder(annotations) {
		text, _ := value.(string)
		switch {
		case strings.Contains(name, "last-applied"):
			delete(annotations, name)
		case redact.Harmless(text) && !strings.HasPrefix(text, "{"):
		case !readAnnotation.MatchString(name) || r.credential(name):
			annotations[name] = snapshot.Redacted
		default:
			annotations[name] = r.document(text)
		}
	}
}

// variables redacts a ConfigMap's data, in which each value may be a document.
func (r *redactor) variables(data map[string]any) {
	for name, value := range inOrder(data) {
		if text, ok := value.(string); ok && r.credential(name) {
			data[name] = r.text(name, text, place{})
		} else if ok {
			data[name] = r.document(text)
		}
	}
}

// embedded redacts text that may be YAML or JSON, and keeps its spelling if there is nothing to take out.
func (r *redactor) embedded(text string) string {
	var tree map[string]any
	if !strings.Contains(text, ":") || yaml.Unmarshal([]byte(text), &tree) != nil || tree == nil {
		return r.scrub(text)
	}
	before := runtime.DeepCopyJSON(tree)
	r.mapping("", tree, place{untyped: true})
	// The text goes as well if it holds more than the tree does, such as a comment.
	if reflect.DeepEqual(before, tree) && r.scrub(text) == text {
		return text
	}
	marshal := yaml.Marshal
	if strings.HasPrefix(text, "{") {
		marshal = json.Marshal
	}
	clean, err := marshal(tree)
	if err != nil {
		return snapshot.Redacted
	}
	return string(clean)
}

// container leaves an application only the evidence in its variables and command lines.
func (r *redactor) container(container map[string]any) {
	name, _ := container["name"].(string)
	if slices.Contains(injectedContainers, name) || name != "" && name == r.ownContainer {
		r.ownSettings(container)
		return
	}
	for _, item := range items(container["env"]) {
		if value, _ := fields(item)["value"].(string); value != "" {
			fields(item)["value"] = strings.Join(evidenceIn(value), " ")
		}
	}
	lifecycle := fields(container["lifecycle"])
	keepEvidence(container)
	handlers := []any{
		container["livenessProbe"], container["readinessProbe"], container["startupProbe"],
		lifecycle["postStart"], lifecycle["preStop"],
	}
	for _, handler := range handlers {
		keepEvidence(fields(fields(handler)["exec"]))
	}
}

// ownSettings covers the two things in Istio's containers that no key gives away.
func (r *redactor) ownSettings(container map[string]any) {
	for _, item := range items(container["env"]) {
		// Old injectors copy the pod's annotations here.
		if fields(item)["name"] == "ISTIO_METAJSON_ANNOTATIONS" {
			r.blankFields(fields(item), "value")
		}
	}
	for _, line := range [][]any{items(container["command"]), items(container["args"])} {
		for i := 1; i < len(line); i++ {
			flag, _ := line[i-1].(string)
			value, _ := line[i].(string)
			takesValue := strings.HasPrefix(flag, "-") && !strings.Contains(flag, "=")
			if takesValue && r.credential(flag) && !strings.HasPrefix(value, "-") {
				line[i] = r.text(flag, value, place{})
			}
		}
	}
}

func keepEvidence(runner map[string]any) {
	for _, field := range []string{"command", "args"} {
		var kept []any
		for _, item := range items(runner[field]) {
			text, _ := item.(string)
			for _, part := range evidenceIn(text) {
				kept = append(kept, part)
			}
		}
		if kept != nil {
			runner[field] = slices.Compact(kept)
		}
	}
}

func evidenceIn(text string) []string {
	if found := snapshot.Evidence(text); found != nil {
		return found
	}
	return []string{snapshot.Redacted}
}

func fields(node any) map[string]any {
	object, _ := node.(map[string]any)
	return object
}

func items(node any) []any {
	list, _ := node.([]any)
	return list
}
