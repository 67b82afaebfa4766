package envoy

import (
	"crypto/sha256"
	"encoding/hex"
	"regexp"
	"slices"
	"strings"
	"sync"
)

// digest shows that a value changed. It is short, so that it cannot single out a guessed password among many.
func digest(secret string) string {
	if secret == "" || secret == "[redacted]" || len(secret) == len("[redacted 000000]") && strings.HasPrefix(secret, "[redacted ") {
		return secret
	}
	sum := sha256.Sum256([]byte(secret))
	return "[redacted " + hex.EncodeToString(sum[:3]) + "]"
}

var secretEndings = []string{
	"privatekey", "password", "passwd", "passphrase", "secret", "token", "apikey", "accesskey", "secretkey", "signingkey", "hmackey",
	"credential", "credentials", "authorization", "cookie", "ticketkeys", "pkcs12", "localjwks", "jsonkey",
}

// namesSecret goes by the name of a field or header, as that works for types without a schema too.
func namesSecret(name string) bool {
	plain := strings.Map(func(r rune) rune {
		if r == '_' || r == '-' {
			return -1
		}
		return r
	}, strings.ToLower(name))
	return slices.ContainsFunc(secretEndings, func(ending string) bool { return strings.HasSuffix(plain, ending) })
}

// redactObject works in place. Below a secret field only inline data is hidden: file and secret names stay readable.
func redactObject(o object, belowSecret bool) {
	secretHeader := namesSecret(text(o, "key")) || namesSecret(text(o, "name")) || namesSecret(text(o, "header_name"))
	for key, value := range o {
		hide := false
		switch key {
		case "inline_string", "inline_bytes":
			hide = belowSecret
		case "value", "raw_value", "exact_match", "prefix_match", "suffix_match", "contains_match", "safe_regex_match", "string_match":
			hide = secretHeader || belowSecret && key == "value"
		case "key_values":
			hide = true
		}
		if hide {
			o[key] = redactAll(value)
		} else {
			o[key] = redactValue(value, namesSecret(key), belowSecret && key != "typed_config")
		}
	}
}

func redactValue(value any, secret, belowSecret bool) any {
	switch v := value.(type) {
	case object:
		redactObject(v, secret || belowSecret)
	case []any:
		for i, item := range v {
			v[i] = redactValue(item, secret, belowSecret)
		}
	case string:
		if secret {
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
	case string:
		return digest(v)
	}
	return value
}

// secretsInText finds credentials in scripts, embedded JSON and addresses. Each pattern's one group is the secret.
var secretsInText = sync.OnceValue(func() []*regexp.Regexp {
	const name = `(?i)(?:password|passwd|secret|token|authorization|(?:api|access|secret|private)[-_]?key)`
	return []*regexp.Regexp{
		regexp.MustCompile(`(?s)(-----BEGIN [A-Z ]*PRIVATE KEY-----.*?(?:-----END [A-Z ]*PRIVATE KEY-----|$))`),
		regexp.MustCompile(name + `\\?["']?\]?\s*[:=,]\s*\\?["']([^"'\n]+)["']`),
		regexp.MustCompile(name + `=([^\s&"'\[=][^\s&"']*)`),
		regexp.MustCompile(`\b(?:[Bb]earer|Basic) +([\w.~+/=-]{6,})`),
		regexp.MustCompile(`\b(eyJ[\w-]+\.[\w-]+\.[\w-]*)`),
		regexp.MustCompile(`://[^\s/:@]*:([^\s/@]+)@`),
	}
})

func redactText(s string) string {
	// Nearly all strings are plain names, which no pattern can match.
	if !strings.ContainsAny(s, ` "'=@`) && !strings.Contains(s, "eyJ") {
		return s
	}
	for _, pattern := range secretsInText() {
		var b strings.Builder
		done := 0
		for _, match := range pattern.FindAllStringSubmatchIndex(s, -1) {
			b.WriteString(s[done:match[2]] + digest(s[match[2]:match[3]]))
			done = match[3]
		}
		s = b.String() + s[done:]
	}
	return s
}
