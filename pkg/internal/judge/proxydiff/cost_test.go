package proxydiff

import (
	"fmt"
	"runtime"
	"slices"
	"strings"
	"testing"

	"pgregory.net/rapid"
)

func manyRoutes(n int, change func(i int, route node)) []node {
	all := make([]node, n)
	for i := range all {
		all[i] = route(fmt.Sprint("/", i))
		change(i, all[i])
	}
	return all
}

// Bytes allocated stand for time and memory, and are the same on any machine.
func TestCostGrowsWithTheRoutesAndNoFaster(t *testing.T) {
	shaped := func(i int, r node) { r["metadata"] = from("virtual-service", fmt.Sprint("v", i)) }
	for name, changed := range map[string]func(n int) []node{
		"another timeout each": func(n int) []node {
			return manyRoutes(n, func(i int, r node) {
				shaped(i, r)
				child(r, "route")["timeout"] = fmt.Sprint(i+1, "s")
			})
		},
		"reversed": func(n int) []node {
			all := manyRoutes(n, shaped)
			slices.Reverse(all)
			return all
		},
	} {
		cost := func(n int) uint64 {
			s := subject("web", sidecar(routes(manyRoutes(n, shaped)...)), sidecar(routes(changed(n)...)))
			var before, after runtime.MemStats
			runtime.ReadMemStats(&before)
			report := compare(Options{Diffs: true}, s)
			runtime.ReadMemStats(&after)
			diffs := 0
			for _, c := range report.Changes {
				diffs += strings.Count(c.Diff, "\n+++ ")
			}
			if diffs != 1 {
				t.Errorf("%s: one resource changed, and has %d diffs", name, diffs)
			}
			return after.TotalAlloc - before.TotalAlloc
		}
		if small, large := cost(100), cost(400); large > 8*small {
			t.Errorf("%s: 100 routes take %d bytes, and 400 take %d", name, small, large)
		}
	}
}

func TestEveryItemThatIsOvertakenIsNamedOnce(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		partner := rapid.Permutation([]int{-1, -1, 0, 1, 2, 3, 4}).Draw(t, "partner")
		pairs, want, got := map[[2]int]bool{}, []int(nil), []int(nil)
		swaps(partner, func(i, j int) { pairs[[2]int{i, j}], want = true, append(want, i) })
		overtaken(partner, func(i, j int) {
			if got = append(got, i); !pairs[[2]int{i, j}] {
				t.Errorf("%d did not pass %d", j, i)
			}
		})
		if slices.Sort(got); !slices.Equal(got, slices.Compact(want)) {
			t.Errorf("got %v, want each of %v once", got, want)
		}
	})
}
