package policy

import (
	"fmt"

	"github.com/meshupgrade/kubectl-meshupgrade/pkg/api"
	"github.com/meshupgrade/kubectl-meshupgrade/pkg/internal/model/mesh"
	"github.com/meshupgrade/kubectl-meshupgrade/pkg/internal/model/record"
)

// Strategy says whether namespaces or tags move first.
type Strategy string

// The strategies.
const (
	StrategyAuto    Strategy = "auto"
	StrategyRelabel Strategy = "relabel"
	StrategyTags    Strategy = "tags"
)

// parseStrategy checks a strategy's name.
func parseStrategy(text string) (Strategy, error) {
	switch strategy := Strategy(text); strategy {
	case StrategyAuto, StrategyRelabel, StrategyTags:
		return strategy, nil
	}
	return "", fmt.Errorf("%q is not a strategy; use auto, relabel or tags", text)
}

// Choose settles the strategy. The note, if any, says what the choice means and why it was made.
func Choose(asked Strategy, m *mesh.Mesh, r *record.Record) (chosen Strategy, note string) {
	chosen, why := asked, "as asked"
	reader := m.InjectionLabelReader()
	switch {
	case asked == StrategyRelabel && reader != "":
		why = "as asked, although " + reader
	case asked == StrategyRelabel || asked == StrategyTags:
	case reader != "":
		chosen, why = StrategyTags, "because "+reader
	default:
		chosen, why = StrategyRelabel, "because nothing else depends on the injection labels"
	}
	if chosen == StrategyRelabel && reader == "" && r.Phase == api.PhasePromoting && len(r.Waves) > 0 {
		return chosen, "" // It was said before the first wave.
	}
	if chosen == StrategyRelabel {
		note = fmt.Sprintf("Strategy relabel, %s: each wave is relabelled and the tags move last, "+
			"so a pod that restarts outside its wave keeps the old proxy.", why)
	} else {
		note = fmt.Sprintf("Strategy tags, %s: the tags move first, "+
			"so any pod that restarts by itself gets the new proxy, also before its wave.", why)
	}
	return chosen, note
}
