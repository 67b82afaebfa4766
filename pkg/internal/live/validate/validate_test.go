package validate

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"sigs.k8s.io/yaml"

	"github.com/meshupgrade/kubectl-meshupgrade/pkg/internal/live/files"
	"github.com/meshupgrade/kubectl-meshupgrade/pkg/internal/model/snapshot"
)

// crd defines a kind by the schema of its spec.
func crd(t *testing.T, kind *snapshot.Resource, spec string) *Target {
	t.Helper()
	var object unstructured.Unstructured
	err := yaml.Unmarshal(fmt.Appendf(nil, "{apiVersion: apiextensions.k8s.io/v1, kind: CustomResourceDefinition, "+
		"metadata: {name: %s}, spec: {versions: [{name: v1, storage: true, "+
		"schema: {openAPIV3Schema: {type: object, properties: {spec: %s}}}}]}}", kind, spec), &object)
	if err != nil {
		t.Fatal(err)
	}
	return &Target{Manifest: func(context.Context) ([]*unstructured.Unstructured, error) {
		return []*unstructured.Unstructured{&object}, nil
	}}
}

// nested puts a schema under a path of fields, in which [] is a list.
func nested(path, schema string) string {
	name, rest, deeper := strings.Cut(path, ".")
	if deeper {
		schema = nested(rest, schema)
	}
	if name == "[]" {
		return "{type: array, items: " + schema + "}"
	}
	return "{type: object, properties: {" + name + ": " + schema + "}}"
}

func one(t *testing.T, kind *snapshot.Resource, spec string) *snapshot.Snapshot {
	t.Helper()
	s, err := files.Read([]string{"-"}, strings.NewReader(fmt.Sprintf(
		"apiVersion: %s/v1\nkind: %s\nmetadata: {namespace: shop, name: x}\nspec: %s\n", kind.Group, kind.Kind, spec)))
	if err != nil {
		t.Fatal(err)
	}
	return s
}

func reasons(t *testing.T, target *Target, s *snapshot.Snapshot) (all []string) {
	t.Helper()
	refusals, err := target.Refusals(t.Context(), s)
	if err != nil {
		t.Fatal(err)
	}
	for _, refusal := range refusals {
		all = append(all, refusal.Reasons...)
	}
	return all
}

func TestCRDs(t *testing.T) {
	for _, c := range []struct {
		name                    string
		kind                    *snapshot.Resource
		schema, good, bad, says string
	}{
		{
			"schema", snapshot.ServiceEntries.Resource,
			nested("hosts", "{type: array, maxItems: 1, items: {type: string}}"),
			"{hosts: [a]}", "{hosts: [a, b]}", "spec.hosts: must have at most 1 item",
		},
		{
			"keyed list", snapshot.ServiceEntries.Resource,
			nested("ports", "{type: array, x-kubernetes-list-type: map, "+
				"x-kubernetes-list-map-keys: [name], items: "+nested("name", "{type: string}")+"}"),
			"{ports: [{name: a}, {name: b}]}", "{ports: [{name: a}, {name: a}]}", "spec.ports[1]: duplicate value",
		},
		{
			"CEL", snapshot.VirtualServices.Resource,
			nested("http.[].timeout", "{type: string, x-kubernetes-validations: "+
				`[{rule: "duration(self) >= duration('1ms')", message: too short}]}`),
			"{http: [{timeout: 1ms}]}", "{http: [{timeout: 0s}]}", "spec.http[0].timeout: too short",
		},
		{
			"64-bit number", snapshot.DestinationRules.Resource,
			nested("trafficPolicy.loadBalancer.consistentHash.minimumRingSize", "{type: integer, maximum: 9}"),
			"{trafficPolicy: {loadBalancer: {consistentHash: {minimumRingSize: 9}}}}",
			"{trafficPolicy: {loadBalancer: {consistentHash: {minimumRingSize: 10}}}}", "less than or equal to 9",
		},
		{
			"required zero", snapshot.IstioGateways.Resource, nested("servers.[].port",
				"{type: object, required: [number, name], "+
					"properties: {number: {type: integer}, name: {type: string}}}"),
			"{servers: [{port: {number: 0, name: a}}]}", "{servers: [{port: {number: 0}}]}", "name: required value",
		},
		{
			"empty text", snapshot.AuthorizationPolicies.Resource, nested("targetRef", "{type: object, properties: "+
				`{group: {type: string}}, x-kubernetes-validations: [{rule: "self.group == ''", message: not core}]}`),
			"{targetRef: {group: ''}}", "{targetRef: {group: apps}}", "not core",
		},
		{
			"redacted value", snapshot.WasmPlugins.Resource,
			nested("vmConfig.env.[].value", "{type: string, pattern: '^[0-9]+$'}"),
			"{vmConfig: {env: [{name: A, value: redacted}]}}", "{vmConfig: {env: [{name: A, value: hunter2}]}}",
			withheld,
		},
	} {
		t.Run(c.name, func(t *testing.T) {
			target := crd(t, c.kind, c.schema)
			if got := reasons(t, target, one(t, c.kind, c.good)); len(got) > 0 {
				t.Errorf("refused the twin: %q", got)
			}
			if got := reasons(t, target, one(t, c.kind, c.bad)); len(got) != 1 || !strings.Contains(got[0], c.says) {
				t.Errorf("got %q, want %q", got, c.says)
			}
		})
	}
}

func TestAReasonNeverComesFromAnObjectWithItsCredentials(t *testing.T) {
	routes, runs := snapshot.VirtualServices.Resource, 0
	target := crd(t, routes, "{type: object}")
	target.Validator = func(_ context.Context, objects []*unstructured.Unstructured) ([][]string, error) {
		runs++
		return [][]string{{"no hosts", fmt.Sprint("cannot take ", objects[0].Object)}}, nil
	}
	s := one(t, routes, "{http: [{headers: {request: {set: {x-key: hunter2}}}}]}")
	for range 2 {
		if diff := cmp.Diff([]string{"no hosts"}, reasons(t, target, s)); diff != "" {
			t.Error(diff)
		}
	}
	if runs != 2 {
		t.Errorf("ran %d times, want once for the object and once for its redacted copy", runs)
	}
}

func TestNoAnswerIsAnError(t *testing.T) {
	routes := snapshot.VirtualServices.Resource
	broken := crd(t, routes, "{type: object}")
	broken.Validator = func(context.Context, []*unstructured.Unstructured) ([][]string, error) {
		return nil, errors.New("it broke")
	}
	empty := &Target{Manifest: func(context.Context) ([]*unstructured.Unstructured, error) { return nil, nil }}
	for want, target := range map[string]*Target{"it broke": broken, "none of Istio's CRDs": empty} {
		if _, err := target.Refusals(t.Context(), one(t, routes, "{}")); err == nil ||
			!strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want %q", err, want)
		}
	}
}
