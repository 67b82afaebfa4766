package redact

import "regexp"

// A syntax is one way to give a name a value in a script, a config file or a command line.
type syntax struct {
	// lead ends where the value begins. Its one group is the name.
	lead *regexp.Regexp
	// bare finds a value without quotes. It is nil where a value needs them.
	bare *regexp.Regexp
	// except matches what stands in the place of a value but is something else.
	except *regexp.Regexp
}

const (
	// A quote has a backslash before it where the text is itself quoted.
	quote = `\\?["']`
	name  = `([\w-]+)`
	// first leaves out what opens a list, a map or a block, and what makes = a comparison.
	first = `[^\s"'\\\[\]{}|>=,;&]`
	call  = `[A-Za-z_][\w.:]*(\(|\[["'\d])`
	port  = `\d{1,5}([\s/"',]|$)`
)

var (
	scheme     = regexp.MustCompile(`^([Bb]earer|Basic|Digest|Token) +`)
	word       = regexp.MustCompile(`^(` + first + `[^\s"'&]*)`)
	flowWord   = regexp.MustCompile(`^(` + first + `[^\s"',}]*)`)
	restOfLine = regexp.MustCompile(`^(` + first + `[^\n]*)`)

	// An unclosed quote is followed as far as the first space.
	quoted = regexp.MustCompile(`^(?:"((?:[^"\\\n]|\\.)*)"|'((?:[^'\\\n]|\\.)*)'|\\"([^\n]*?)\\"|` +
		`\[\[([^\["](?s).*?)(?:\]\]|$)|` + quote + `([^\s"'\[][^\s"']*))`)
	listStart = regexp.MustCompile(`^\[\s*`)
	listComma = regexp.MustCompile(`^\s*,\s*`)
)

var syntaxes = []syntax{
	// password=x
	{lead: regexp.MustCompile(name + `:?=[ \t]*`), bare: word},
	// password = x, t["password"] = "x"
	{
		lead: regexp.MustCompile(name + `(?:` + quote + `\]?|[ \t])[ \t]*:?=[ \t]*`),
		bare: flowWord, except: regexp.MustCompile(`^(nil\b|` + call + `)`),
	},
	// A line of YAML, or a header.
	{lead: regexp.MustCompile(`(?m)^[ \t#-]*` + name + `:[ \t]+`), bare: restOfLine},
	// {password: x}, but not "no token: connection refused"
	{
		lead: regexp.MustCompile(name + `(?:` + quote + `[ \t]*:\s*|[ \t]*:[ \t]+)`),
		bare: flowWord, except: regexp.MustCompile(`^([a-z]+ [a-z"]|null\b)`),
	},
	// password:x, but not an image's tag, a host's port or a method in Lua
	{
		lead: regexp.MustCompile(`(?:^|[\s"'{,;(])[\w.-]*?` + name + `:`),
		bare: flowWord, except: regexp.MustCompile(`^(//|` + port + `|` + call + `)`),
	},
	// add("x-token", "x"), but not the next key in JSON
	{lead: regexp.MustCompile(name + quote + `[ \t]*,\s*`), except: regexp.MustCompile(`^\\?"[\w-]+\\?"\s*:`)},
	// --password x
	{lead: regexp.MustCompile(`--` + name + ` +`), bare: word, except: regexp.MustCompile(`^-`)},
	// {name: PASSWORD, value: x}
	{
		bare: restOfLine,
		lead: regexp.MustCompile(`name\\?"?: *(?:` + quote + `)?[\w.]*?` + name + `[\\"',\s]+value\\?"?: *`),
	},
}

// credentials finds the values of the names that stand for one.
func (s syntax) credentials(text string) []span {
	var found []span
	done := 0
	for _, match := range s.lead.FindAllStringSubmatchIndex(text, -1) {
		if match[1] < done || !Name(text[match[2]:match[3]]) {
			continue
		}
		for _, value := range s.values(text, match[1]) {
			found, done = append(found, value), value.end
		}
	}
	return found
}

// values reads a quoted value, a list of them, or a bare one.
func (s syntax) values(text string, at int) []span {
	if s.except != nil && s.except.MatchString(text[at:]) {
		return nil
	}
	if value, _, ok := groupAt(quoted, text, at); ok {
		return []span{value}
	}
	var list []span
	for next, gap := at, listStart; ; gap = listComma {
		skipped := gap.FindString(text[next:])
		value, end, ok := groupAt(quoted, text, next+len(skipped))
		if skipped == "" || !ok {
			break
		}
		list, next = append(list, value), end
	}
	if list != nil || s.bare == nil {
		return list
	}
	// The scheme of an Authorization header is no secret.
	if value, _, ok := groupAt(s.bare, text, at+len(scheme.FindString(text[at:]))); ok {
		return []span{value}
	}
	return nil
}

// groupAt matches an anchored pattern, and gives the first group that took part and the end of the match.
func groupAt(pattern *regexp.Regexp, text string, at int) (group span, end int, ok bool) {
	match := pattern.FindStringSubmatchIndex(text[at:])
	for i := 2; i < len(match); i += 2 {
		if match[i] >= 0 {
			return span{at + match[i], at + match[i+1]}, at + match[1], true
		}
	}
	return span{}, 0, false
}
