package snapshot

import (
	"os"
	"slices"
	"testing"

	rbacv1 "k8s.io/api/rbac/v1"
	"sigs.k8s.io/yaml"
)

func TestTheReaderRoleListsEveryKindButSecrets(t *testing.T) {
	manifest, err := os.ReadFile("../../../../rbac/reader.yaml")
	if err != nil {
		t.Fatal(err)
	}
	var role rbacv1.ClusterRole
	if err := yaml.Unmarshal(manifest, &role); err != nil {
		t.Fatal(err)
	}
	for _, r := range Resources() {
		listed := slices.ContainsFunc(role.Rules, func(rule rbacv1.PolicyRule) bool {
			return slices.Contains(rule.APIGroups, r.Group) && slices.Contains(rule.Verbs, "list") &&
				(slices.Contains(rule.Resources, r.Plural) || slices.Contains(rule.Resources, rbacv1.ResourceAll))
		})
		if want := r.Kind != "Secret"; listed != want {
			t.Errorf("rbac/reader.yaml may list %s: %t, want %t", r, listed, want)
		}
	}
}
