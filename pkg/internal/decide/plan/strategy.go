package plan

import (
	"fmt"

	"github.com/meshupgrade/kubectl-meshupgrade/pkg/api"
)

// Strategy says whether namespaces or tags move first.
type Strategy string

// The strategies.
const (
	StrategyAuto    Strategy = "auto"
	StrategyRelabel Strategy = "relabel"
	StrategyTags    Strategy = "tags"
)

// ParseStrategy checks a strategy's name.
func ParseStrategy(text string) (Strategy, error) {
	switch strategy := Strategy(text); strategy {
	case StrategyAuto, StrategyRelabel, StrategyTags:
		return strategy, nil
	}
	return "", fmt.Errorf("%q is not a strategy; use auto, relabel or tags", text)
}

// chooseStrategy also says, in the plan, what the choice means and why it was made.
func (p *planner) chooseStrategy(asked Strategy) Strategy {
	chosen, why := asked, "as asked"
	reader := p.Mesh.InjectionLabelReader()
	switch {
	case asked == StrategyRelabel && reader != "":
		why = "as asked, although " + reader
	case asked == StrategyRelabel || asked == StrategyTags:
	case reader != "":
		chosen, why = StrategyTags, "because "+reader
	default:
		chosen, why = StrategyRelabel, "because nothing else depends on the injection labels"
	}
	if chosen == StrategyRelabel && reader == "" && p.Record.Phase == api.PhasePromoting && len(p.Record.Waves) > 0 {
		return chosen // It was said before the first wave.
	}
	if chosen == StrategyRelabel {
		p.note("Strategy relabel, %s: each wave is relabelled and the tags move last, "+
			"so a pod that restarts outside its wave keeps the old proxy.", why)
	} else {
		p.note("Strategy tags, %s: the tags move first, so any pod that restarts by itself gets the new proxy, "+
			"also before its wave.", why)
	}
	return chosen
}
