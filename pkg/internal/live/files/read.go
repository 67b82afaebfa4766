package files

import (
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"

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

var (
	manifestName = regexp.MustCompile(`(?i)\.(ya?ml|jsonl?|ndjson)(\.gz)?$`)
	jsonStart    = regexp.MustCompile(`^[\[\s]*\{\s*("|\}|$)`)
)

// collection is what the files have given so far.
type collection struct {
	compactor snapshot.Compactor
	objects   map[*snapshot.Resource]map[types.NamespacedName]metav1.Object
	seen      map[*snapshot.Resource]bool
	// saved is the header of the last saved snapshot.
	saved     header
	documents int
}

// Read merges files, folders and, for "-", standard input. Of an object that is repeated, the last copy counts.
func Read(paths []string, stdin io.Reader) (*snapshot.Snapshot, error) {
	c := &collection{
		objects: map[*snapshot.Resource]map[types.NamespacedName]metav1.Object{},
		seen:    map[*snapshot.Resource]bool{},
	}
	var names []string
	for _, path := range paths {
		before := c.documents
		var err error
		if path == "-" {
			path = "standard input"
			err = c.addStream(path, stdin, 0)
		} else {
			err = c.addPath(path)
		}
		if err != nil {
			return nil, err
		}
		if c.documents == before {
			return nil, fmt.Errorf("%s holds no Kubernetes object; "+
				"give a snapshot, manifests, or the output of kubectl get -o json", path)
		}
		names = append(names, path)
	}
	s := snapshot.New()
	s.Cluster, s.KubeVersion = cmp.Or(c.saved.Cluster, strings.Join(names, ", ")), c.saved.Kubernetes
	for _, r := range snapshot.Resources() {
		s.Set(r, slices.Collect(maps.Values(c.objects[r])))
		if !c.seen[r] {
			s.MarkUnseen(r, cmp.Or(c.saved.Unseen[key(r)], "not in the files"))
		}
	}
	return s, nil
}

func (c *collection) addPath(root string) error {
	if info, err := os.Stat(root); err != nil || !info.IsDir() {
		return c.addFile(root)
	}
	// The separator makes the walk enter a root that is a link.
	root += string(filepath.Separator)
	return filepath.WalkDir(root, func(path string, entry fs.DirEntry, err error) error {
		hidden := path != root && strings.HasPrefix(filepath.Base(path), ".")
		switch {
		case err != nil:
			return fmt.Errorf("%w; check the folder's permissions", err)
		case hidden && entry.IsDir():
			return filepath.SkipDir
		case hidden || entry.IsDir():
			return nil
		}
		if info, err := os.Stat(path); err == nil && info.IsDir() {
			return fmt.Errorf("%s is a link to a folder, which is not followed; "+
				"name the files and folders one by one", path)
		}
		if !manifestName.MatchString(path) {
			return nil
		}
		return c.addFile(path)
	})
}

func (c *collection) addFile(path string) error {
	source, err := os.Open(path)
	if err != nil {
		return fmt.Errorf("%w; check the path", err)
	}
	defer source.Close()
	info, err := source.Stat()
	if err != nil {
		return err
	}
	if info.Size() > maxSize {
		return fmt.Errorf("%s: larger than the limit of %d MiB; split it into several files", path, maxSize>>20)
	}
	return c.addStream(path, source, int(info.Size()))
}

func (c *collection) addStream(name string, source io.Reader, expected int) error {
	buffer := bytes.NewBuffer(make([]byte, 0, expected+bytes.MinRead))
	if _, err := buffer.ReadFrom(io.LimitReader(source, maxSize+1)); err != nil {
		return fmt.Errorf("reading %s: %w", name, err)
	}
	text, err := decode.Text(name, buffer.Bytes(), maxSize)
	if err != nil {
		return err
	}
	// Files that were joined bring their byte order marks along.
	if mark := []byte("\n\uFEFF"); bytes.Contains(text, mark) {
		text = bytes.ReplaceAll(text, mark, []byte("\n"))
	}
	if !jsonStart.Match(text) || bytes.Contains(text, []byte("\n---")) {
		text, err = yamlToJSON(text)
	}
	if err == nil {
		err = c.addJSON(text)
	}
	if err != nil {
		return fmt.Errorf("%s: %w", name, err)
	}
	return nil
}

// addSaved takes in what a saved snapshot says about its items.
func (c *collection) addSaved(saved header, items int) error {
	switch {
	case saved.FormatVersion < 1 || saved.Objects == nil:
		return errors.New("the snapshot lacks its formatVersion or its count of objects, " +
			"so it is cut off or damaged; take it again")
	case *saved.Objects != items:
		return fmt.Errorf("the snapshot should hold %d objects but has %d, so it is cut off or was edited; "+
			"take it again", *saved.Objects, items)
	case c.saved.FormatVersion != 0 && c.saved.Cluster != saved.Cluster:
		return fmt.Errorf("this snapshot is of cluster %q and an earlier one of %q; check one cluster at a time",
			saved.Cluster, c.saved.Cluster)
	}
	c.saved = saved
	for _, r := range snapshot.Resources() {
		c.seen[r] = c.seen[r] || slices.Contains(saved.Seen, key(r))
	}
	return nil
}

func (c *collection) put(r *snapshot.Resource, object metav1.Object) {
	if c.objects[r] == nil {
		c.objects[r] = map[types.NamespacedName]metav1.Object{}
	}
	c.objects[r][types.NamespacedName{Namespace: object.GetNamespace(), Name: object.GetName()}] = object
}
