package plan

import (
	"cmp"
	"fmt"
	"slices"
	"strconv"
	"strings"

	"k8s.io/apimachinery/pkg/util/validation"
)

// Waves cuts a move into parts. Whatever they leave out forms one last wave.
type Waves []waveSpec

// waveSpec is either the share of workloads that have moved when the wave ends, or its namespaces.
type waveSpec struct {
	percent    int
	namespaces []string
}

// ParseWaves reads a list such as "10%,50%,100%" or "staging,shop+cart,50%".
func ParseWaves(text string) (Waves, error) {
	var waves Waves
	reached := 0
	for item := range strings.SplitSeq(text, ",") {
		item = strings.TrimSpace(item)
		if reached == 100 {
			return nil, fmt.Errorf("wave %q comes after 100%%, when nothing is left; put it earlier", item)
		}
		if digits, share := strings.CutSuffix(item, "%"); share {
			percent, err := strconv.Atoi(digits)
			if err != nil || percent <= reached || percent > 100 {
				return nil, fmt.Errorf("wave %q is not a whole share between %d%% and 100%%; shares are running totals, as in 10%%,50%%,100%%", item, reached+1)
			}
			waves, reached = append(waves, waveSpec{percent: percent}), percent
			continue
		}
		waves = append(waves, waveSpec{})
		for name := range strings.SplitSeq(item, "+") {
			if len(validation.IsDNS1123Label(name)) > 0 {
				return nil, fmt.Errorf("wave %q is neither a share such as 10%% nor namespaces such as shop+cart", item)
			}
			if slices.Contains(waves.namespaces(), name) {
				return nil, fmt.Errorf("namespace %s is in two waves; name it once", name)
			}
			last := &waves[len(waves)-1]
			last.namespaces = append(last.namespaces, name)
		}
	}
	return waves, nil
}

func (w Waves) namespaces() []string {
	var names []string
	for _, wave := range w {
		names = append(names, wave.namespaces...)
	}
	return names
}

// load is a namespace's workloads: how many take part, and whether any has yet to move.
type load struct {
	namespace string
	workloads int
	pending   bool
}

// split assigns every namespace to a wave. A namespace is never cut in two, because its label moves as one.
// What has moved already counts towards the shares, so that each run of --step takes the next wave.
func (w Waves) split(loads []load) [][]string {
	total, moved := 0, 0
	var queue []load
	var idle []string
	named := w.namespaces()
	sizes := map[string]load{}
	for _, l := range loads {
		total += l.workloads
		sizes[l.namespace] = l
		if !l.pending {
			moved += l.workloads
		}
		switch {
		case slices.Contains(named, l.namespace):
		case l.pending:
			queue = append(queue, l)
		default:
			idle = append(idle, l.namespace)
		}
	}
	// Small namespaces go first: they overshoot a share least, and risk least.
	slices.SortFunc(queue, func(a, b load) int {
		return cmp.Or(cmp.Compare(a.workloads, b.workloads), cmp.Compare(a.namespace, b.namespace))
	})
	var waves [][]string
	for _, spec := range append(slices.Clone(w), waveSpec{percent: 100}) {
		var wave []string
		for _, name := range spec.namespaces {
			if l, takesPart := sizes[name]; takesPart {
				wave = append(wave, name)
				if l.pending {
					moved += l.workloads
				}
			}
		}
		for len(queue) > 0 && (spec.percent == 100 || moved*100 < spec.percent*total) {
			wave, moved, queue = append(wave, queue[0].namespace), moved+queue[0].workloads, queue[1:]
		}
		if len(wave) > 0 {
			waves = append(waves, wave)
		}
	}
	if len(waves) == 0 {
		return [][]string{idle}
	}
	waves[len(waves)-1] = append(waves[len(waves)-1], idle...)
	return waves
}
