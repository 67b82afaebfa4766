// Package files saves a snapshot without its credentials, and reads one from saved files or plain manifests.
package files

import (
	"bufio"
	"bytes"
	"cmp"
	"compress/gzip"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"
	"path"
	"path/filepath"
	"strings"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/meshupgrade/kubectl-meshupgrade/pkg/api"
	"github.com/meshupgrade/kubectl-meshupgrade/pkg/internal/model/snapshot"
)

const (
	formatVersion = 2
	snapshotKind  = "Snapshot"
)

// header is a saved snapshot without its items, or any other list.
type header struct {
	api.TypeMeta
	FormatVersion int    `json:"formatVersion"`
	Cluster       string `json:"cluster"`
	Kubernetes    string `json:"kubernetes"`
	// Seen is spelt out, so that a kind which a later build adds is not taken for empty.
	Seen   []string          `json:"seen"`
	Unseen map[string]string `json:"unseen,omitempty"`
	// Objects counts the items. It is written after them.
	Objects *int `json:"objects,omitempty"`
}

// key names a kind in a header. Two kinds may be different parts of one API resource.
func key(r *snapshot.Resource) string {
	if part := cmp.Or(r.Name, r.Selector); part != "" {
		return r.String() + "/" + part
	}
	return r.String()
}

// Write gives one JSON document, with an object on each line. It does not change the snapshot.
func Write(to io.Writer, s *snapshot.Snapshot) error {
	redactor := newRedactor()
	head := header{
		TypeMeta: api.Type(snapshotKind), FormatVersion: formatVersion,
		Cluster: redactor.scrub(s.Cluster), Kubernetes: s.KubeVersion, Unseen: map[string]string{},
	}
	for _, r := range snapshot.Resources() {
		if reason := s.Unseen(r); reason != "" {
			head.Unseen[key(r)] = redactor.scrub(reason)
		} else {
			head.Seen = append(head.Seen, key(r))
		}
	}
	start, err := json.Marshal(head)
	if err != nil {
		return err
	}
	// A bufio.Writer keeps its first error for Flush.
	out := bufio.NewWriter(to)
	_, _ = fmt.Fprintf(out, `%s,"items":[`, bytes.TrimSuffix(start, []byte("}")))
	count, size, separator := 0, len(start), ""
	for _, r := range snapshot.Resources() {
		for _, object := range s.Objects(r) {
			line, err := encode(r, object, redactor)
			if err != nil {
				return fmt.Errorf("saving %s: %w", r.Ref(object), err)
			}
			if size += len(line) + len(",\n"); size >= maxSize-1<<10 {
				return fmt.Errorf("the snapshot would pass the %d MiB that precheck reads; "+
					"run precheck on the cluster itself", maxSize>>20)
			}
			_, _ = fmt.Fprintf(out, "%s\n%s", separator, line)
			count, separator = count+1, ","
		}
	}
	_, _ = fmt.Fprintf(out, "\n],\"objects\":%d}\n", count)
	return out.Flush()
}

// Redacted returns an object as Write would save it.
func Redacted(r *snapshot.Resource, object metav1.Object) ([]byte, error) {
	return encode(r, object, newRedactor())
}

// encode redacts the JSON and not the Go type, so that a new kind is covered from the start.
func encode(r *snapshot.Resource, object metav1.Object, redactor *redactor) ([]byte, error) {
	var tree map[string]any
	decoder := json.NewDecoder(bytes.NewReader(snapshot.AsWritten(object)))
	decoder.UseNumber()
	if err := decoder.Decode(&tree); err != nil {
		return nil, err
	}
	redactor.object(r.Kind, object.GetLabels(), tree)
	if version, _ := tree["apiVersion"].(string); version == "" {
		tree["apiVersion"] = path.Join(r.Group, cmp.Or(r.Version, "v1"))
	}
	tree["kind"] = r.Kind
	return json.Marshal(tree)
}

// Save writes a file that only its owner can read, with gzip if the name ends in .gz.
// An earlier file of that name stays until the new one is whole.
func Save(name string, s *snapshot.Snapshot) error {
	if target, err := filepath.EvalSymlinks(name); err == nil {
		return save(target, strings.HasSuffix(name, ".gz"), s)
	}
	return save(name, strings.HasSuffix(name, ".gz"), s)
}

func save(name string, compress bool, s *snapshot.Snapshot) error {
	if info, err := os.Lstat(name); err == nil && !info.Mode().IsRegular() {
		return fmt.Errorf("%s is not a regular file; name one, or leave the name out to write to standard output", name)
	}
	temporary, err := os.CreateTemp(filepath.Dir(name), ".snapshot-*")
	if err != nil {
		return fmt.Errorf("cannot write %s: %w; name a file in a folder that you may write to",
			name, errors.Unwrap(err))
	}
	defer func() { _ = os.Remove(temporary.Name()) }()
	if compress {
		zipped := gzip.NewWriter(temporary)
		err = cmp.Or(Write(zipped, s), zipped.Close())
	} else {
		err = Write(temporary, s)
	}
	if err = cmp.Or(err, temporary.Close()); err != nil {
		return fmt.Errorf("writing %s: %w", name, err)
	}
	return os.Rename(temporary.Name(), name)
}
