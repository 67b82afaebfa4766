package main

import (
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	"slices"

	"github.com/fluxcd/pkg/ssa"
	"github.com/fluxcd/pkg/ssa/utils"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"sigs.k8s.io/yaml"
)

var (
	kustomizeController = ssa.Owner{Field: "kustomize-controller", Group: "kustomize.toolkit.fluxcd.io"}
	helmController      = ssa.Owner{Field: "helm-controller", Group: "helm.toolkit.fluxcd.io"}
)

// A group is applied as one, in the name of a HelmRelease or Kustomization, and is ready before the next begins.
type group struct {
	owner           ssa.Owner
	namespace, name string
	objects         []*unstructured.Unstructured
}

type helmRelease struct {
	Metadata metav1.ObjectMeta
	Spec     struct {
		ReleaseName string
		Chart       struct {
			Spec struct{ Chart, Version string }
		}
		Values json.RawMessage
	}
}

// chartOrder does the work of dependsOn.
var chartOrder = []string{"base", "istiod", "gateway"}

// render returns the folder's namespaces, then each release, and then the other manifests.
func render(ctx context.Context, folder string, charts []string) ([]group, error) {
	objects, err := readFolder(folder)
	if err != nil {
		return nil, err
	}
	namespaces := group{owner: kustomizeController, namespace: "flux-system", name: "cluster"}
	others := namespaces
	var releases []helmRelease
	for _, object := range objects {
		switch object.GetKind() {
		case "HelmRelease":
			var release helmRelease
			text, err := object.MarshalJSON()
			if err == nil {
				err = json.Unmarshal(text, &release)
			}
			if err != nil {
				return nil, fmt.Errorf("%s: %w", utils.FmtUnstructured(object), err)
			}
			releases = append(releases, release)
		case "Namespace":
			namespaces.objects = append(namespaces.objects, object)
		default:
			others.objects = append(others.objects, object)
		}
	}
	slices.SortStableFunc(releases, func(a, b helmRelease) int {
		return slices.Index(chartOrder, a.Spec.Chart.Spec.Chart) - slices.Index(chartOrder, b.Spec.Chart.Spec.Chart)
	})
	groups := []group{namespaces}
	for _, release := range releases {
		rendered, err := release.template(ctx, charts)
		if err != nil {
			return nil, fmt.Errorf("HelmRelease %s: %w", release.Metadata.Name, err)
		}
		groups = append(groups, group{helmController, release.Metadata.Namespace, release.Metadata.Name, rendered})
	}
	return append(groups, others), nil
}

func readFolder(folder string) (objects []*unstructured.Unstructured, err error) {
	err = filepath.WalkDir(folder, func(path string, _ fs.DirEntry, err error) error {
		if err != nil || filepath.Ext(path) != ".yaml" {
			return err
		}
		text, err := os.ReadFile(path)
		if err != nil {
			return err
		}
		found, err := utils.ReadObjects(bytes.NewReader(text))
		if err != nil {
			return fmt.Errorf("%s: %w", path, err)
		}
		objects = append(objects, found...)
		return nil
	})
	return objects, err
}

// template renders the release, and marks its objects as Helm does on an install.
func (r helmRelease) template(ctx context.Context, charts []string) ([]*unstructured.Unstructured, error) {
	chart, err := r.findChart(charts)
	if err != nil {
		return nil, err
	}
	name, namespace := cmp.Or(r.Spec.ReleaseName, r.Metadata.Name), r.Metadata.Namespace
	helm := exec.CommandContext(ctx, "helm", "template", name, chart, "--namespace", namespace, "--values", "-")
	helm.Stdin, helm.Stderr = bytes.NewReader(r.Spec.Values), os.Stderr
	text, err := helm.Output()
	if err != nil {
		return nil, fmt.Errorf("helm template: %w", err)
	}
	objects, err := utils.ReadObjects(bytes.NewReader(text))
	utils.SetCommonMetadata(objects, map[string]string{"app.kubernetes.io/managed-by": "Helm"},
		map[string]string{"meta.helm.sh/release-name": name, "meta.helm.sh/release-namespace": namespace})
	return objects, err
}

func (r helmRelease) findChart(charts []string) (string, error) {
	want := r.Spec.Chart.Spec
	for _, folder := range charts {
		path := filepath.Join(folder, want.Chart)
		text, err := os.ReadFile(filepath.Join(path, "Chart.yaml"))
		if err != nil {
			return "", err
		}
		var chart struct{ Version string }
		if err := yaml.Unmarshal(text, &chart); err != nil || chart.Version == want.Version {
			return path, err
		}
	}
	return "", fmt.Errorf("none of %q has %s at the version %q", charts, want.Chart, want.Version)
}
