package overlay

import (
	"errors"
	"fmt"
	"math"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"unicode/utf8"
)

// set is one --set argument.
type set struct {
	key, value string
	path       []step
}

// step is a key of a map, or what stood in brackets: an index, or field:value.
type step struct {
	text   string
	inList bool
}

var (
	operatorOnlyKeys = []string{"components", "values", "unvalidatedValues", "installPackagePath", "namespace"}
	// sharedKeys exist in both forms. Alone they are taken for istioctl's, the usual installer.
	sharedKeys = []string{"profile", "hub", "tag", "revision", "meshConfig", "compatibilityVersion"}

	stepPattern = regexp.MustCompile(`^(?:\.((?:\\\.|[^.\[\]])+)|\.?\[([^\[\]]+)\])`)
)

func parseSet(text string) (set, error) {
	key, value, found := strings.Cut(text, "=")
	if !found || !utf8.ValidString(text) {
		return set{}, errors.New("write it as KEY=VALUE, such as meshConfig.accessLogFile=/dev/stdout")
	}
	s := set{key: strings.TrimSpace(key), value: strings.TrimSpace(value)}
	for rest := "." + s.key; rest != ""; {
		parts := stepPattern.FindStringSubmatch(rest)
		if parts == nil || len(s.path) == 0 && parts[1] == "" || len(s.path) >= maxDepth/2 {
			return set{}, fmt.Errorf(`%q is not a path; write it like a.b[0].c, with \. for a dot inside a key`, s.key)
		}
		s.path = append(s.path, step{strings.ReplaceAll(parts[1], `\.`, ".") + parts[2], parts[2] != ""})
		rest = rest[len(parts[0]):]
	}
	return s, nil
}

// helmPart runs to the next comma that is neither escaped nor within a list in braces.
var helmPart = regexp.MustCompile(`(?s)(?:=\{(?:\\.|[^}\\])*\}|\\.?|[^,\\])+`)

// splitAsHelm reads a=1,b=2 as two settings, and {x,y} as one value.
func splitAsHelm(text string) []string {
	if parts := helmPart.FindAllString(text, -1); len(parts) > 0 {
		return parts
	}
	return []string{text}
}

func (s set) suitsOperator() bool {
	return slices.Contains(operatorOnlyKeys, s.path[0].text) || slices.Contains(sharedKeys, s.path[0].text)
}

func (s set) applyTo(o *Overlay) error {
	path, value := s.path, s.helmValue()
	switch first := s.path[0].text; {
	case first == "spec" || first == "kind" || first == "apiVersion":
		return errors.New("a path starts below spec; write it like meshConfig.accessLogFile")
	case o.IsOperator() && !s.suitsOperator():
		return fmt.Errorf("an IstioOperator has no such field; for a Helm value write values.%s", s.key)
	case o.IsOperator():
		path, value = append([]step{{text: "spec"}}, path...), s.operatorValue()
	case slices.Contains(operatorOnlyKeys, first):
		return errors.New("this is a path of an IstioOperator, but the overlay is Helm values; use the chart's own key")
	}
	_, err := put(o.root, path, value)
	return err
}

// Versions look like numbers, and 1.30 must not become 1.3.
var textKeys = regexp.MustCompile(
	`^(values\.)?(compatibilityVersion$|revision$|(global\.)?tag$|meshConfig\.defaultConfig\.proxyMetadata\.)`)

func (s set) operatorValue() any {
	if textKeys.MatchString(s.key) {
		return s.value
	}
	if number, err := strconv.ParseInt(s.value, 10, 64); err == nil {
		return number
	}
	if number, err := strconv.ParseFloat(s.value, 64); err == nil && !math.IsNaN(number) && !math.IsInf(number, 0) {
		return plain(number)
	}
	if truth, err := strconv.ParseBool(s.value); err == nil {
		return truth
	}
	return strings.ReplaceAll(s.value, `\,`, ",")
}

// helmValue follows Helm, which knows null, and keeps fractions and leading zeros as text.
func (s set) helmValue() any {
	if inner, open := strings.CutPrefix(s.value, "{"); open && strings.HasSuffix(inner, "}") {
		items := []any{}
		for _, item := range helmPart.FindAllString(strings.TrimSuffix(inner, "}"), -1) {
			items = append(items, set{value: item}.helmValue())
		}
		return items
	}
	if textKeys.MatchString(s.key) && s.value != "null" {
		return s.value
	}
	switch strings.ToLower(s.value) {
	case "true":
		return true
	case "false":
		return false
	case "null":
		return nil
	}
	if number, err := strconv.ParseInt(s.value, 10, 64); err == nil && strconv.FormatInt(number, 10) == s.value {
		return number
	}
	return strings.ReplaceAll(s.value, `\,`, ",")
}

// put returns node with value at the path below it.
func put(node any, path []step, value any) (any, error) {
	if len(path) == 0 {
		return value, nil
	}
	var err error
	if here := path[0]; here.inList {
		list, isList := node.([]any)
		if !isList && node != nil {
			return nil, fmt.Errorf("what comes before [%s] is not a list", here.text)
		}
		i, err := here.indexIn(list)
		if err != nil {
			return nil, err
		}
		if i == len(list) {
			list = append(list, nil)
		}
		list[i], err = put(list[i], path[1:], value)
		return list, err
	}
	fields, isMap := node.(map[string]any)
	if node == nil {
		fields = map[string]any{}
	} else if !isMap {
		return nil, fmt.Errorf("what comes before %q is not a map", path[0].text)
	}
	fields[path[0].text], err = put(fields[path[0].text], path[1:], value)
	return fields, err
}

func (s step) indexIn(list []any) (int, error) {
	if field, want, byField := strings.Cut(s.text, ":"); byField {
		for i, item := range list {
			if fields, _ := item.(map[string]any); fields[field] == want {
				return i, nil
			}
		}
		return 0, fmt.Errorf("no item of the list matches [%s]; add it in a file or by index", s.text)
	}
	i, err := strconv.Atoi(s.text)
	if err != nil || i < 0 || i > len(list) {
		return 0, fmt.Errorf("[%s] is not an index of this list; use 0 to %d", s.text, len(list))
	}
	return i, nil
}
