package envoy

import (
	"bytes"
	"crypto/sha256"
	"encoding/hex"
	"encoding/json"
	"regexp"
	"strings"

	"github.com/meshupgrade/kubectl-meshupgrade/pkg/internal/text/redact"
)

var (
	// addedHeaders names the fields that hold headers to send.
	addedHeaders = regexp.MustCompile(`(?i)^(header|initial_?metadata|\w*headers(_?to_?add)?)$`)
	// meshHeader names the headers that Envoy and Istio fill in themselves.
	meshHeader = regexp.MustCompile(`(?i)^(x-(envoy|istio|forwarded)-.*|baggage|alt-svc)$`)
	// variable is a value that Envoy takes from each request.
	variable = regexp.MustCompile(`^%[A-Z_]+(\([^()]*\))?%$`)
)

// digest shows that a value changed. It is short, so that it cannot single out a guessed password among many.
func digest(secret string) string {
	isDigest := len(secret) == len("[redacted 000000]") && strings.HasPrefix(secret, "[redacted ")
	if secret == "" || secret == "[redacted]" || isDigest {
		return secret
	}
	sum := sha256.Sum256([]byte(secret))
	return "[redacted " + hex.EncodeToString(sum[:3]) + "]"
}

// place is what the keys above a value say about it.
type place struct {
	// key is the nearest one.
	key string
	// belowSecret is set below a key that names a credential.
	belowSecret bool
	// inText is set in JSON that a string holds, which has no schema.
	inText bool
}

// redactObject works in place. It goes by names, as that works for types without a schema too.
// Below a secret field only inline data is hidden: file and secret names stay readable.
func redactObject(o object, at place) {
	for key, value := range o {
		var hide bool
		switch key {
		case "inline_string", "inline_bytes":
			hide = at.belowSecret
		case "value", "raw_value":
			hide = at.belowSecret && key == "value" || aboutSecret(o) || isAdded(at, headerName(o), value)
		case "exact_match", "prefix_match", "suffix_match", "contains_match", "safe_regex_match", "string_match":
			hide = aboutSecret(o)
		case "key_values":
			hide = true
		default:
			hide = at.inText && headerName(o) == "" && isAdded(at, key, value)
		}
		if hide {
			o[key] = redactAll(value)
			continue
		}
		// An RBAC policy's key, such as ns[a]-policy[token]-rule[0], names no field.
		secret := redact.Name(key) && !strings.Contains(key, "-policy[")
		below := place{key: key, belowSecret: secret || at.belowSecret && key != "typed_config", inText: at.inText}
		o[key] = redactValue(value, secret || at.belowSecret && at.inText, below)
	}
}

func headerName(o object) string {
	for _, field := range []string{"key", "name", "header_name"} {
		if name := text(o, field); name != "" {
			return name
		}
	}
	return ""
}

func aboutSecret(o object) bool {
	return redact.Name(text(o, "key")) || redact.Name(text(o, "name")) || redact.Name(text(o, "header_name"))
}

// isAdded reports whether a value is that of a header to send, which may be a credential whatever its name.
func isAdded(at place, header string, value any) bool {
	content, isText := value.(string)
	return isText && header != "" && addedHeaders.MatchString(at.key) &&
		!redact.RoutingHeader(header) && !meshHeader.MatchString(header) &&
		!redact.Harmless(content) && !variable.MatchString(content)
}

func redactValue(value any, secret bool, at place) any {
	switch v := value.(type) {
	case object:
		redactObject(v, at)
	case []any:
		for i, item := range v {
			v[i] = redactValue(item, secret, at)
		}
	case json.Number:
		if redact.Name(at.key) && !redact.Harmless(v.String()) {
			return digest(v.String())
		}
	case string:
		if secret && !redact.Harmless(v) {
			return digest(v)
		}
		return redactText(v)
	}
	return value
}

func redactAll(value any) any {
	switch v := value.(type) {
	case object:
		for key, child := range v {
			v[key] = redactAll(child)
		}
	case []any:
		for i, item := range v {
			v[i] = redactAll(item)
		}
	case json.Number:
		return digest(v.String())
	case string:
		return digest(v)
	}
	return value
}

// redactText covers scripts, addresses and a plugin's JSON. Text with nothing to hide keeps its spelling.
func redactText(s string) string {
	if tree, isJSON := jsonIn(s); isJSON {
		before := encode(tree)
		if after := encode(redactValue(tree, false, place{inText: true})); !bytes.Equal(before, after) {
			s = string(after)
		}
	}
	return redact.Replace(s, digest)
}

func jsonIn(s string) (tree any, ok bool) {
	start := strings.TrimSpace(s)
	if start == "" || start[0] != '{' && start[0] != '[' || !json.Valid([]byte(s)) {
		return nil, false
	}
	decoder := json.NewDecoder(strings.NewReader(s))
	decoder.UseNumber()
	err := decoder.Decode(&tree)
	return tree, err == nil
}
