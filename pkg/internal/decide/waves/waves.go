// Package waves reads --waves, and cuts a move into them.
package waves

import (
	"cmp"
	"fmt"
	"slices"
	"strconv"
	"strings"

	"k8s.io/apimachinery/pkg/util/validation"
)

// List cuts a move into parts. Whatever they leave out forms one last wave.
type List []waveSpec

// waveSpec is either the share of workloads that have moved when the wave ends, or its namespaces.
type waveSpec struct {
	percent    int
	namespaces []string
}

// Parse reads a list such as "10%,50%,100%" or "staging,shop+cart,50%".
func Parse(text string) (List, error) {
	var waves List
	reached := 0
	for item := range strings.SplitSeq(text, ",") {
		item = strings.TrimSpace(item)
		if reached == 100 {
			return nil, fmt.Errorf("wave %q comes after 100%%, when nothing is left; put it earlier", item)
		}
		if digits, share := strings.CutSuffix(item, "%"); share {
			percent, err := strconv.Atoi(digits)
			if err != nil || percent <= reached || percent > 100 {
				return nil, fmt.Errorf("wave %q is not a whole share between %d%% and 100%%; "+
					"shares are running totals, as in 10%%,50%%,100%%", item, reached+1)
			}
			waves, reached = append(waves, waveSpec{percent: percent}), percent
			continue
		}
		waves = append(waves, waveSpec{})
		for name := range strings.SplitSeq(item, "+") {
			if len(validation.IsDNS1123Label(name)) > 0 {
				return nil, fmt.Errorf("wave %q is neither a share such as 10%% nor namespaces such as shop+cart", item)
			}
			if slices.Contains(waves.Namespaces(), name) {
				return nil, fmt.Errorf("namespace %s is in two waves; name it once", name)
			}
			last := &waves[len(waves)-1]
			last.namespaces = append(last.namespaces, name)
		}
	}
	return waves, nil
}

func (w List) Namespaces() []string {
	var names []string
	for _, wave := range w {
		names = append(names, wave.namespaces...)
	}
	return names
}

// Load is a namespace's workloads: how many take part, and whether any has yet to move.
type Load struct {
	Namespace string
	Workloads int
	Pending   bool
}

// Split assigns every namespace to a wave. A namespace is never cut in two, because its label moves as one.
// What has moved already counts towards the shares, so that each run of --step takes the next wave.
func (w List) Split(loads []Load) [][]string {
	total, moved := 0, 0
	var queue []Load
	var idle []string
	named := w.Namespaces()
	sizes := map[string]Load{}
	for _, l := range loads {
		total += l.Workloads
		sizes[l.Namespace] = l
		if !l.Pending {
			moved += l.Workloads
		}
		switch {
		case slices.Contains(named, l.Namespace):
		case l.Pending:
			queue = append(queue, l)
		default:
			idle = append(idle, l.Namespace)
		}
	}
	// Small namespaces go first: they overshoot a share least, and risk least.
	slices.SortFunc(queue, func(a, b Load) int {
		return cmp.Or(cmp.Compare(a.Workloads, b.Workloads), cmp.Compare(a.Namespace, b.Namespace))
	})
	var waves [][]string
	for _, spec := range append(slices.Clone(w), waveSpec{percent: 100}) {
		var wave []string
		for _, name := range spec.namespaces {
			if l, takesPart := sizes[name]; takesPart {
				wave = append(wave, name)
				if l.Pending {
					moved += l.Workloads
				}
			}
		}
		for len(queue) > 0 && (spec.percent == 100 || moved*100 < spec.percent*total) {
			wave, moved, queue = append(wave, queue[0].Namespace), moved+queue[0].Workloads, queue[1:]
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
