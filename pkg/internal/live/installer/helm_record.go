package installer

import (
	"bytes"
	"cmp"
	"compress/gzip"
	"context"
	"encoding/base64"
	"encoding/json"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"slices"
	"strconv"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"

	"github.com/meshupgrade/kubectl-meshupgrade/pkg/internal/decide/plan"
	"github.com/meshupgrade/kubectl-meshupgrade/pkg/internal/live/kube"
	"github.com/meshupgrade/kubectl-meshupgrade/pkg/internal/model/mesh"
	"github.com/meshupgrade/kubectl-meshupgrade/pkg/internal/model/overlay"
	"github.com/meshupgrade/kubectl-meshupgrade/pkg/internal/model/release"
)

// helmRecord is what Helm 3 and 4 keep in a Secret for each number of a release.
type helmRecord struct {
	Number int `json:"version"`
	Chart  struct {
		Metadata  json.RawMessage `json:"metadata"`
		Values    json.RawMessage `json:"values"`
		Schema    []byte          `json:"schema"`
		Templates []chartFile     `json:"templates"`
		Files     []chartFile     `json:"files"`
	} `json:"chart"`
	Values   json.RawMessage `json:"config"`
	Manifest string          `json:"manifest"`
	// ApplyMethod is "ssa" for server-side apply. Helm 3 records none.
	ApplyMethod string `json:"apply_method"`
}

type chartFile struct {
	Name string `json:"name"`
	Data []byte `json:"data"`
}

type chartMetadata struct {
	Name    string `json:"name"`
	Version string `json:"version"`
}

// maxRecord is far above Istio's largest, the base chart's.
const maxRecord = 64 << 20

// history returns the Secrets of a release, newest first.
func history(ctx context.Context, c *kube.Client, name mesh.ReleaseName) ([]corev1.Secret, error) {
	selector, err := labels.ValidatedSelectorFromSet(labels.Set{"owner": "helm", "name": name.Name})
	if err != nil {
		return nil, fmt.Errorf("%q cannot name a Helm release: %w", name.Name, err)
	}
	list, err := c.Kube.CoreV1().Secrets(name.Namespace).List(ctx, metav1.ListOptions{LabelSelector: selector.String()})
	if err != nil {
		return nil, fmt.Errorf("reading Helm's record of %s: %w", name.Ref(), err)
	}
	number := func(s corev1.Secret) int {
		n, _ := strconv.Atoi(s.Labels["version"]) // A record without a number sorts last.
		return n
	}
	slices.SortFunc(list.Items, func(a, b corev1.Secret) int { return cmp.Compare(number(b), number(a)) })
	return list.Items, nil
}

// deployedRecord falls back on the newest record where none was ever deployed. It is nil if there is no such release.
func deployedRecord(ctx context.Context, c *kube.Client, name mesh.ReleaseName) (*helmRecord, error) {
	secrets, err := history(ctx, c, name)
	if err != nil || len(secrets) == 0 || secrets[0].Labels["status"] == "uninstalled" {
		return nil, err
	}
	secret := secrets[max(0, slices.IndexFunc(secrets, func(s corev1.Secret) bool { return s.Labels["status"] == "deployed" }))]
	record := &helmRecord{}
	if text, err := unpack(secret.Data["release"]); err != nil || json.Unmarshal(text, record) != nil {
		return nil, fmt.Errorf("Secret %s/%s is not a Helm release record; check it with: helm status %s -n %[1]s", secret.Namespace, secret.Name, name.Name)
	}
	return record, nil
}

// unpack reads to the end, where the checksum is.
func unpack(data []byte) ([]byte, error) {
	unzipped, err := gzip.NewReader(base64.NewDecoder(base64.StdEncoding, bytes.NewReader(data)))
	if err != nil {
		return nil, err
	}
	return io.ReadAll(io.LimitReader(unzipped, maxRecord))
}

// ReadRelease returns a release as it was last deployed, or nil if Helm has no record of it.
func ReadRelease(ctx context.Context, c *kube.Client, name mesh.ReleaseName) (*plan.HelmRelease, error) {
	record, err := deployedRecord(ctx, c, name)
	if record == nil {
		return nil, err
	}
	var chart chartMetadata
	if json.Unmarshal(record.Chart.Metadata, &chart) != nil || chart.Name == "" {
		return nil, fmt.Errorf("the record of %s names no chart; check it with: helm status %s -n %s", name.Ref(), name.Name, name.Namespace)
	}
	r := &plan.HelmRelease{ReleaseName: name, Chart: chart.Name, Number: record.Number}
	r.Version, _ = release.Parse(chart.Version) // Another product's chart may be numbered any way.
	if r.Values, err = overlay.OfRelease(record.Values); err != nil {
		return nil, fmt.Errorf("the record of %s: %w", name.Ref(), err)
	}
	// The base chart is never uninstalled, and its CRDs are slow to parse.
	if chart.Name == "istiod" {
		r.Objects, err = parseManifest([]byte(record.Manifest))
	}
	return r, err
}

// writeChart unpacks the chart that a release was installed from, so that its values can change without its version.
func (r *helmRecord) writeChart(dir string) error {
	files := slices.Concat(r.Chart.Templates, r.Chart.Files, []chartFile{{"Chart.yaml", r.Chart.Metadata}, {"values.yaml", r.Chart.Values}})
	if len(r.Chart.Schema) > 0 {
		files = append(files, chartFile{"values.schema.json", r.Chart.Schema})
	}
	for _, file := range files {
		if !filepath.IsLocal(file.Name) {
			return fmt.Errorf("the recorded chart has a file outside its folder: %q", file.Name)
		}
		path := filepath.Join(dir, file.Name)
		if err := os.MkdirAll(filepath.Dir(path), 0o700); err != nil {
			return err
		}
		if err := os.WriteFile(path, file.Data, 0o600); err != nil {
			return err
		}
	}
	return nil
}
