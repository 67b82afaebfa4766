package support

import (
	"bytes"
	_ "embed"
	"errors"
	"fmt"
	"io"
	"regexp"
	"slices"
	"sync"

	"go.yaml.in/yaml/v3"

	"github.com/meshupgrade/kubectl-meshupgrade/pkg/internal/text/decode"
)

// Kind marks a catalog file. A format that older builds cannot read gets another.
const Kind = "SupportCatalog/v1"

const (
	maxFile = 4 << 20
	fix     = "pass catalog.yaml from this plugin's source, or one that make catalog wrote"
)

//go:embed catalog.yaml
var embeddedFile []byte

var embedded = sync.OnceValue(func() Catalog {
	catalog, err := Parse("the built-in catalog", embeddedFile)
	if err != nil {
		panic(err)
	}
	return catalog
})

// Embedded returns the catalog that this build ships with. Its readers share the lists, and must not change them.
func Embedded() Catalog { return embedded() }

// Parse reads and checks a catalog file, whose Today is its own date. Name is only for errors.
func Parse(name string, data []byte) (Catalog, error) {
	text, err := decode.Text(name, data, maxFile)
	if err != nil {
		return Catalog{}, err
	}
	c, err := parse(text)
	if err != nil {
		return Catalog{}, fmt.Errorf("%s: %w", name, err)
	}
	return c.On(c.Date.first), nil
}

var goType = regexp.MustCompile(` (in type|into) \S+`)

func parse(text []byte) (c Catalog, err error) {
	var root yaml.Node
	if err := yaml.Unmarshal(text, &root); err != nil {
		return c, decode.YAMLError(text, err, fix)
	}
	// The kind comes first, so that no part of some other file is quoted.
	var header struct{ Kind string }
	if root.Decode(&header) != nil || header.Kind != Kind {
		return c, fmt.Errorf("it is not of kind %s; %s", Kind, fix)
	}
	decoder := yaml.NewDecoder(bytes.NewReader(text))
	decoder.KnownFields(true)
	err = decoder.Decode(&c)
	if misfit, is := errors.AsType[*yaml.TypeError](err); is {
		return c, fmt.Errorf("%s; %s", goType.ReplaceAllString(misfit.Errors[0], ""), fix)
	} else if err != nil {
		return c, err
	}
	var second struct{ Kind string }
	if err := decoder.Decode(&second); err != nil && !errors.Is(err, io.EOF) || second.Kind != "" {
		return c, errors.New("it holds more than one document; keep the newest catalog only")
	}
	if err := c.Check(); err != nil {
		return c, fmt.Errorf("%w; %s", err, fix)
	}
	return c, nil
}

// Check finds what is missing from a catalog, or cannot be true.
func (c Catalog) Check() error {
	if c.Date.IsZero() || len(c.Minors) == 0 || len(c.Bulletins) == 0 {
		return errors.New("a catalog needs date, minors and bulletins")
	}
	for i, m := range c.Minors {
		switch {
		case m.Latest.IsZero() || m.Released.IsZero() || m.EndOfLife.IsZero():
			return fmt.Errorf("entry %d of minors needs latest, released and endOfLife", i+1)
		case i > 0 && m.Latest.Minor != c.Minors[i-1].Latest.Minor+1:
			return fmt.Errorf("%s follows %s, but each minor must stand once, oldest first", m.Latest,
				c.Minors[i-1].Latest)
		case !m.Released.Before(m.EndOfLife):
			return fmt.Errorf("the minor of %s ends before it is released", m.Latest)
		}
	}
	for i, b := range c.Bulletins {
		switch {
		case b.ID == "" || b.Published.IsZero() || len(b.Affects) == 0:
			return fmt.Errorf("entry %d of bulletins needs id, published and affects", i+1)
		case slices.Contains(IDs(c.Bulletins[:i]), b.ID):
			return fmt.Errorf("%s stands twice", b.ID)
		}
		if err := c.checkRanges(b.Affects); err != nil {
			return fmt.Errorf("%s: %w", b.ID, err)
		}
	}
	return nil
}

func (c Catalog) checkRanges(ranges []Range) error {
	for i, r := range ranges {
		minor, known := c.MinorOf(r.First.Version)
		switch {
		case !known:
			return fmt.Errorf("its first version, %s, is of no listed minor", r.First)
		case i > 0 && r.First.Minor <= ranges[i-1].First.Minor:
			return errors.New("each minor must stand once in affects, oldest first")
		case r.Fixed.IsZero():
		case r.Fixed.Compare(r.First.Version) <= 0 || r.Fixed.Compare(minor.Latest.Version) > 0:
			return fmt.Errorf("its fix, %s, must come after %s and no later than %s", r.Fixed, r.First, minor.Latest)
		}
	}
	return nil
}

// YAML writes the file, with each minor and each range on one line.
func (c Catalog) YAML() ([]byte, error) {
	var root yaml.Node
	if err := root.Encode(c); err != nil {
		return nil, err
	}
	compact(&root)
	root.HeadComment = "Istio's support dates, latest patches and security bulletins. Do not edit: run make catalog."
	var text bytes.Buffer
	encoder := yaml.NewEncoder(&text)
	encoder.SetIndent(2)
	err := errors.Join(encoder.Encode(&root), encoder.Close())
	return text.Bytes(), err
}

func compact(node *yaml.Node) {
	nests := func(child *yaml.Node) bool { return child.Kind != yaml.ScalarNode }
	if node.Kind == yaml.MappingNode && !slices.ContainsFunc(node.Content, nests) {
		node.Style = yaml.FlowStyle
	}
	for _, child := range node.Content {
		compact(child)
	}
}
