package installer

import (
	"bytes"
	"cmp"
	"context"
	"encoding/base64"
	"encoding/json"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"

	"github.com/meshupgrade/kubectl-meshupgrade/pkg/api"
	"github.com/meshupgrade/kubectl-meshupgrade/pkg/internal/live/kube"
	"github.com/meshupgrade/kubectl-meshupgrade/pkg/internal/model/mesh"
	"github.com/meshupgrade/kubectl-meshupgrade/pkg/internal/model/overlay"
	"github.com/meshupgrade/kubectl-meshupgrade/pkg/internal/model/release"
	"github.com/meshupgrade/kubectl-meshupgrade/pkg/internal/model/settings"
	"github.com/meshupgrade/kubectl-meshupgrade/pkg/internal/model/step"
	"github.com/meshupgrade/kubectl-meshupgrade/pkg/internal/text/decode"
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
	Info        struct {
		Description string `json:"description"`
	} `json:"info"`

	secret *corev1.Secret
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

// records returns a release's deployed record, or its newest if none was ever deployed,
// and one that a run has yet to end.
// Both are nil if there is no such release.
func records(ctx context.Context, c *kube.Client, name mesh.ReleaseName) (deployed, pending *helmRecord, err error) {
	secrets, err := history(ctx, c, name)
	if err != nil || len(secrets) == 0 || secrets[0].Labels["status"] == "uninstalled" {
		return nil, nil, err
	}
	i := slices.IndexFunc(secrets, func(s corev1.Secret) bool { return s.Labels["status"] == "deployed" })
	if deployed, err = unpack(&secrets[max(0, i)]); err == nil && strings.HasPrefix(secrets[0].Labels["status"],
		"pending-") {
		pending, err = unpack(&secrets[0])
	}
	return deployed, pending, err
}

func unpack(secret *corev1.Secret) (*helmRecord, error) {
	record := &helmRecord{secret: secret}
	text, err := decode.Gunzip(base64.NewDecoder(base64.StdEncoding, bytes.NewReader(secret.Data["release"])),
		maxRecord)
	if err != nil || json.Unmarshal(text, record) != nil {
		return nil, fmt.Errorf("Secret %s/%s is not a Helm release record; check it with: helm status %s -n %[1]s",
			secret.Namespace, secret.Name, secret.Labels["name"])
	}
	return record, nil
}

// ReadReleases returns each of the named releases that Helm has a record of, once.
func ReadReleases(
	ctx context.Context, c *kube.Client, names []mesh.ReleaseName,
) (releases settings.Releases, err error) {
	for i, name := range names {
		if name.Name == "" || slices.Contains(names[:i], name) {
			continue
		}
		if r, err := readRelease(ctx, c, name); err != nil {
			return nil, err
		} else if r != nil {
			releases = append(releases, r)
		}
	}
	return releases, nil
}

func readRelease(ctx context.Context, c *kube.Client, name mesh.ReleaseName) (*settings.Release, error) {
	deployed, pending, err := records(ctx, c, name)
	if deployed == nil || err != nil {
		return nil, err
	}
	r, err := deployed.release(name)
	// The base chart is never uninstalled, and its CRDs are slow to parse.
	if err == nil && r.Chart == "istiod" {
		r.Objects, err = parseManifest([]byte(deployed.Manifest))
	}
	if err != nil || pending == nil {
		return r, err
	}
	wanted, err := pending.release(name)
	if err != nil {
		return nil, err
	}
	run := step.Helm{ReleaseName: name, Version: wanted.Version, Values: wanted.Values}
	if _, err := fmt.Sscanf(pending.Info.Description, "Rollback to %d", &run.Number); err == nil {
		run.Op = step.HelmRollback
	}
	secret := api.Object{Kind: "Secret", Namespace: name.Namespace, Name: pending.secret.Name}
	r.Pending = &settings.Pending{
		Run: run.Run(), Secret: step.Delete{Ref: step.Ref{Object: secret}, UID: pending.secret.UID},
	}
	return r, nil
}

func (r *helmRecord) release(name mesh.ReleaseName) (*settings.Release, error) {
	var chart chartMetadata
	if json.Unmarshal(r.Chart.Metadata, &chart) != nil || chart.Name == "" {
		return nil, fmt.Errorf("the record of %s names no chart; check it with: helm status %s -n %s",
			name.Ref(), name.Name, name.Namespace)
	}
	values, err := overlay.OfRelease(r.Values)
	if err != nil {
		return nil, fmt.Errorf("the record of %s: %w", name.Ref(), err)
	}
	version, _ := release.Parse(chart.Version) // Another product's chart may be numbered any way.
	return &settings.Release{ReleaseName: name, Chart: chart.Name, Version: version, Number: r.Number, Values: values},
		nil
}

// writeChart unpacks the chart that a release was installed from, so that its values can change without its version.
func (r *helmRecord) writeChart(dir string) error {
	files := slices.Concat(r.Chart.Templates, r.Chart.Files,
		[]chartFile{{"Chart.yaml", r.Chart.Metadata}, {"values.yaml", r.Chart.Values}})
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
