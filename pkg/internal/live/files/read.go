package files

import (
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"io"
	"maps"
	"os"
	"regexp"
	"slices"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/meshupgrade/kubectl-meshupgrade/pkg/internal/model/snapshot"
	"github.com/meshupgrade/kubectl-meshupgrade/pkg/internal/text/decode"
)

// The limits on one file.
const (
	maxSize = 512 << 20
	// maxYAMLSize is lower because the parser holds many times the size of a document.
	maxYAMLSize = 64 << 20
	maxDepth    = 100
	// maxAliased is the most values that aliases may stand for.
	maxAliased = 100_000
)

var jsonStart = regexp.MustCompile(`^[\[\s]*\{\s*("|\}|$)`)

// Object is one of a kind that rules read.
type Object struct {
	metav1.Object
	Resource *snapshot.Resource
	Line     int
	// Listed is set for an item of a list that a cluster gave, and Saved for one of a saved snapshot.
	Listed, Saved bool
}

// Content is what one text holds.
type Content struct {
	Objects []Object
	// Documents counts lists and objects of any kind, and Others the objects that no rule reads.
	Documents, Others int

	saved []header
}

// HoldsSnapshot reports whether a saved snapshot is among the documents.
func (c *Content) HoldsSnapshot() bool { return len(c.saved) > 0 }

// Load returns a file as UTF-8, or standard input for "-". Its errors name the file.
func Load(path string, stdin io.Reader) ([]byte, error) {
	source, expected := stdin, int64(0)
	if path != "-" {
		file, err := os.Open(path)
		if err != nil {
			return nil, fmt.Errorf("%w; check the path", err)
		}
		defer file.Close()
		info, err := file.Stat()
		if err != nil {
			return nil, err
		}
		if source, expected = file, info.Size(); expected > maxSize {
			return nil, fmt.Errorf("%s: larger than the limit of %d MiB; split it into several files",
				path, maxSize>>20)
		}
	}
	text, err := decode.ReadText(Name(path), source, int(expected), maxSize)
	// Files that were joined bring their byte order marks along.
	if mark := []byte("\n\uFEFF"); bytes.Contains(text, mark) {
		text = bytes.ReplaceAll(text, mark, []byte("\n"))
	}
	return text, err
}

// Name is what messages call a path.
func Name(path string) string {
	if path == "-" {
		return "standard input"
	}
	return path
}

// Parser lets the pods of all its texts share what they have in common. The zero value is ready.
type Parser struct{ compactor snapshot.Compactor }

// Parse reads a saved snapshot, manifests or lists. An error begins with its line, if it has one.
func (p *Parser) Parse(text []byte) (_ *Content, err error) {
	if !jsonStart.Match(text) || bytes.Contains(text, []byte("\n---")) {
		if text, err = yamlToJSON(text); err != nil {
			return nil, err
		}
	}
	return p.parseJSON(text)
}

// addSaved takes in what a saved snapshot says about its items.
func (c *Content) addSaved(saved header, items int) error {
	switch {
	case saved.FormatVersion < 1 || saved.Objects == nil:
		return errors.New("the snapshot lacks its formatVersion or its count of objects, " +
			"so it is cut off or damaged; take it again")
	case *saved.Objects != items:
		return fmt.Errorf("the snapshot should hold %d objects but has %d, so it is cut off or was edited; "+
			"take it again", *saved.Objects, items)
	}
	c.saved = append(c.saved, saved)
	return nil
}

// Merge lays later contents over earlier ones. A kind is seen only if a cluster has listed it.
func Merge(contents ...*Content) (*snapshot.Snapshot, error) {
	objects := map[*snapshot.Resource]map[types.NamespacedName]metav1.Object{}
	seen := map[string]bool{}
	var last header
	for _, c := range contents {
		for _, saved := range c.saved {
			if last.FormatVersion != 0 && last.Cluster != saved.Cluster {
				return nil, fmt.Errorf("one snapshot is of cluster %q and another of %q; check one cluster at a time",
					last.Cluster, saved.Cluster)
			}
			last = saved
			for _, kind := range saved.Seen {
				seen[kind] = true
			}
		}
		for _, o := range c.Objects {
			if objects[o.Resource] == nil {
				objects[o.Resource] = map[types.NamespacedName]metav1.Object{}
			}
			objects[o.Resource][types.NamespacedName{Namespace: o.GetNamespace(), Name: o.GetName()}] = o.Object
			if o.Listed {
				seen[key(o.Resource)] = true
			}
		}
	}
	s := snapshot.New()
	s.Format = last.FormatVersion
	s.Cluster, s.KubeVersion, s.Manifests = last.Cluster, last.Kubernetes, last.FormatVersion == 0 && len(seen) == 0
	for _, r := range snapshot.Resources() {
		s.Set(r, slices.Collect(maps.Values(objects[r])))
		if !seen[key(r)] {
			s.MarkUnseen(r, cmp.Or(last.Unseen[key(r)], "not in the files"))
		}
	}
	return s, nil
}

// Read returns the objects of whole files, or of standard input for "-". Package repository reads folders.
func Read(paths []string, stdin io.Reader) (*snapshot.Snapshot, error) {
	var parser Parser
	contents := make([]*Content, len(paths))
	for i, path := range paths {
		text, err := Load(path, stdin)
		if err != nil {
			return nil, err
		}
		if contents[i], err = parser.Whole(Name(path), text); err != nil {
			return nil, err
		}
	}
	return Merge(contents...)
}

// Whole is Parse for a file that must hold something. Its errors name the file.
func (p *Parser) Whole(name string, text []byte) (*Content, error) {
	content, err := p.Parse(text)
	if err != nil {
		return nil, fmt.Errorf("%s: %w", name, err)
	}
	if content.Documents == 0 {
		return nil, fmt.Errorf("%s holds no Kubernetes object; "+
			"give a snapshot, manifests, or the output of kubectl get -o json", name)
	}
	return content, nil
}

// Append adds what a later part of the same text holds, which follows some lines.
func (c *Content) Append(part *Content, lines int) {
	for _, o := range part.Objects {
		o.Line += lines
		c.Objects = append(c.Objects, o)
	}
	c.Documents, c.Others, c.saved = c.Documents+part.Documents, c.Others+part.Others, append(c.saved, part.saved...)
}

// ReadsKind reports whether rules read a kind of that name, in any group.
func ReadsKind(kind string) bool {
	return slices.ContainsFunc(snapshot.Resources(), func(r *snapshot.Resource) bool { return r.Kind == kind })
}
