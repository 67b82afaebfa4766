package decode

import (
	"errors"
	"fmt"
	"regexp"
	"strconv"
	"strings"

	"go.yaml.in/yaml/v3"
)

// bytesPerValue makes a long text count as several values, or a few aliases could multiply it.
const bytesPerValue = 100

// YAMLGuard bounds the documents of one file. What it has passed is safe to walk, aliases included.
type YAMLGuard struct {
	MaxDepth int
	// MaxAliased is how many values the aliases of all documents may stand for.
	MaxAliased int

	aliased int
}

// Check takes the root of a document. Its errors name a line, and quote nothing.
func (g *YAMLGuard) Check(root *yaml.Node) error { return g.check(root, 1, nil) }

// check is given the outermost alias that leads to the node, as that is the line to correct.
func (g *YAMLGuard) check(node *yaml.Node, depth int, alias *yaml.Node) error {
	line := node.Line
	if alias != nil {
		line = alias.Line
		g.aliased += 1 + len(node.Value)/bytesPerValue
	}
	switch {
	case g.aliased > g.MaxAliased:
		return fmt.Errorf("line %d: aliases stand for more than the limit of %d values; write them out",
			line, g.MaxAliased)
	case depth > g.MaxDepth:
		return fmt.Errorf("line %d: nested deeper than the limit of %d levels; look for an alias that contains itself",
			line, g.MaxDepth)
	case node.Alias != nil && alias == nil:
		return g.check(node.Alias, depth, node)
	case node.Alias != nil:
		return g.check(node.Alias, depth, alias)
	}
	for _, child := range node.Content {
		if err := g.check(child, depth+1, alias); err != nil {
			return err
		}
	}
	return nil
}

var (
	parserError = regexp.MustCompile(`^yaml: (?:line (\d+): )?(.*)$`)
	// pasted is what copying from a page or a chat leaves behind, which the parser's own words do not name.
	pasted = []struct {
		pattern *regexp.Regexp
		cause   string
	}{
		{regexp.MustCompile("^```"), "this is a Markdown code fence; remove it"},
		{regexp.MustCompile(`^ *\t`), "it is indented with a tab; use spaces"},
		{regexp.MustCompile(`(^[ -]*|:)\x{A0}`), "it holds a no-break space; type a plain one"},
	}
)

// YAMLError explains an error from parsing text into nodes. It gives fix where it knows no better,
// and quotes nothing, as the text may hold credentials.
func YAMLError(text []byte, err error, fix string) error {
	parts := parserError.FindStringSubmatch(err.Error())
	if parts == nil || strings.Contains(parts[2], "anchor '") {
		return errors.New("not valid YAML; quote any value that starts with *")
	}
	// The parser names no line for the first, and may name one beside the fault.
	reported, _ := strconv.Atoi(parts[1])
	number := 0
	for line := range strings.Lines(string(text)) {
		if number++; number < reported-1 || number > reported+1 {
			continue
		}
		for _, p := range pasted {
			if p.pattern.MatchString(line) {
				return fmt.Errorf("line %d: not valid YAML: %s", number, p.cause)
			}
		}
	}
	if reported == 0 {
		return fmt.Errorf("not valid YAML: %s; %s", parts[2], fix)
	}
	return fmt.Errorf("line %d: not valid YAML: %s; %s", reported, parts[2], fix)
}
