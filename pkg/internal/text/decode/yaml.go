package decode

import (
	"fmt"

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
