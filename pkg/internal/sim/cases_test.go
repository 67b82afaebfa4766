package sim

import (
	"testing"

	"k8s.io/apimachinery/pkg/util/sets"
)

// TestRareCases runs on the shop what a seed seldom draws.
func TestRareCases(t *testing.T) {
	first := func(kind, namespace string) []fault { return []fault{{kind, atItsStep, namespace}} }
	for name, commands := range map[string][]command{
		"the hold tag cannot be created": {
			{Line: "canary"}, {Line: "promote"}, {"rollback --namespaces=shop", first("denied", "")},
		},
		"a half-removed revision is kept": {
			{Line: "canary"}, {"rollback", first("crash after", "")}, {Line: "rollback --keep-revision"},
		},
	} {
		for ending, end := range endings {
			t.Run(name+", and "+ending, func(t *testing.T) {
				t.Parallel()
				tr := newTrial(t, t, shop, sets.New[string]())
				for _, c := range commands {
					tr.run(c)
				}
				end(tr, t)
			})
		}
	}
}
