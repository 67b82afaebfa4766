package waves

import (
	"flag"
	"fmt"
	"slices"
	"testing"

	"pgregory.net/rapid"
)

func TestWavesHoldEveryNamespaceOnce(t *testing.T) {
	if flag.Lookup("rapid.seed").Value.String() == "0" {
		if err := flag.Set("rapid.seed", "1"); err != nil {
			t.Fatal(err)
		}
	}
	specs := rapid.SampledFrom([]string{"1%", "10%,50%,100%", "n03,20%,n01+n02", "n99,100%"})
	rapid.Check(t, func(rt *rapid.T) {
		var loads []Load
		var want []string
		for i := range rapid.IntRange(0, 12).Draw(rt, "namespaces") {
			name, workloads := fmt.Sprintf("n%02d", i), rapid.IntRange(0, 30).Draw(rt, "workloads")
			loads, want = append(loads, Load{name, workloads, rapid.Bool().Draw(rt, "pending")}), append(want, name)
		}
		waves, err := Parse(specs.Draw(rt, "waves"))
		if err != nil {
			rt.Fatal(err)
		}
		if got := slices.Sorted(slices.Values(slices.Concat(waves.Split(loads)...))); !slices.Equal(got, want) {
			rt.Fatalf("waves hold %v, want %v", got, want)
		}
	})
}

func TestBadWaves(t *testing.T) {
	for _, text := range []string{
		"", "0%", "101%", "50%,10%", "50%,50%", "1.5%", "100%,shop", "shop,shop", "Shop", "a+", "10%,,50%",
	} {
		if waves, err := Parse(text); err == nil {
			t.Errorf("%q gives %v, want an error", text, waves)
		}
	}
}
