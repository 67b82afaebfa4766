package health

import (
	"flag"
	"fmt"
	"slices"
	"strings"
	"testing"

	"pgregory.net/rapid"

	"github.com/meshupgrade/kubectl-meshupgrade/pkg/api"
	"github.com/meshupgrade/kubectl-meshupgrade/pkg/internal/decide/plan"
)

var usual = Options{MaxErrorIncrease: 1, MinRequests: 100}

func property(t *testing.T, holds func(*rapid.T)) {
	t.Helper()
	if err := flag.Set("rapid.seed", "1"); err != nil {
		t.Fatal(err)
	}
	rapid.Check(t, holds)
}

// load is one workload's inbound errors and requests, before the move and after it.
type load struct{ erred, of, errs, in float64 }

// verdict names the workloads by their index.
func verdict(o Options, loads []load) (check api.GateCheck, blamed string) {
	var members []plan.Member
	after := counts{}
	for i, l := range loads {
		object := api.Object{Name: fmt.Sprint(i)}
		members = append(members, plan.Member{Object: object, Before: map[string]plan.Traffic{"destination": {Errors: l.erred, Requests: l.of}}})
		after.add(object, "destination", "503", "", l.errs)
		after.add(object, "destination", "200", "", l.in-l.errs)
	}
	check = o.compare(members, after)
	for _, problem := range check.Problems {
		blamed += problem.Object.Name
	}
	return check, blamed
}

func TestCompare(t *testing.T) {
	for _, c := range []struct {
		name   string
		loads  []load
		want   api.GateResult
		blamed string
	}{
		{"no workload", nil, api.GateInconclusive, ""},
		{"one request too few", []load{{0, 1000, 99, 99}}, api.GateInconclusive, ""},
		{"just enough", []load{{0, 1000, 0, 100}}, api.GatePassed, ""},
		{"a rise of exactly the limit", []load{{73, 1000, 83, 1000}}, api.GatePassed, ""},
		{"just over the limit", []load{{73, 1000, 84, 1000}}, api.GateFailed, "0"},
		{"as bad as before", []load{{5000, 10000, 100, 200}}, api.GatePassed, ""},
		{"no baseline counts as no errors", []load{{0, 0, 2, 100}}, api.GateFailed, "0"},
		{"a busy neighbour hides nothing", []load{{0, 0, 0, 1e6}, {0, 0, 10, 100}}, api.GateFailed, "1"},
		{"quiet workloads are pooled", []load{{0, 0, 0, 60}, {0, 0, 30, 60}}, api.GateFailed, "1"},
		{"a long baseline does not outweigh its neighbour's", []load{{0, 1e6, 0, 60}, {5, 10, 30, 60}}, api.GatePassed, ""},
	} {
		if check, blamed := verdict(usual, c.loads); check.Result != c.want || blamed != c.blamed {
			t.Errorf("%s: got %+v, want %s blaming %q", c.name, check, c.want, c.blamed)
		}
	}
}

func TestCompareKeepsDirectionsApart(t *testing.T) {
	members, after := []plan.Member{{}}, counts{}
	after.add(api.Object{}, "destination", "200", "", 1e6)
	after.add(api.Object{}, "source", "503", "", 100)
	if check := usual.compare(members, after); len(check.Problems) != 1 || !strings.HasPrefix(check.Problems[0].Reason, "100.0% of 100 outbound") {
		t.Errorf("got %+v, want the outbound requests blamed", check)
	}
}

func TestWhatCountsAsAnError(t *testing.T) {
	for status, want := range map[[2]string]float64{{"200", ""}: 0, {"404", ""}: 0, {"500", ""}: 1, {"200", "0"}: 0, {"200", "14"}: 1, {"503", "14"}: 1} {
		found := counts{}
		found.add(api.Object{}, "source", status[0], status[1], 1)
		if got := found[api.Object{}]["source"]; got != (plan.Traffic{Requests: 1, Errors: want}) {
			t.Errorf("%q: got %+v, want %v errors", status, got, want)
		}
	}
}

func TestCompareOnRandomLoads(t *testing.T) {
	someLoad := rapid.Custom(func(t *rapid.T) load {
		of, in := rapid.IntRange(0, 5000).Draw(t, "of"), rapid.IntRange(0, 300).Draw(t, "in")
		return load{float64(rapid.IntRange(0, of).Draw(t, "erred")), float64(of), float64(rapid.IntRange(0, in).Draw(t, "errs")), float64(in)}
	})
	property(t, func(t *rapid.T) {
		loads := rapid.SliceOfN(someLoad, 0, 8).Draw(t, "loads")
		check, blamed := verdict(usual, loads)
		if failed(check) != (blamed != "") {
			t.Fatalf("a failure and its evidence must come together: %+v", check)
		}
		var total float64
		var steady []load
		for i, l := range loads {
			total += l.in
			steady = append(steady, load{7 * l.errs, 7 * l.in, l.errs, l.in})
			// Whole numbers, so that this shares no rounding with the code.
			of := max(l.of, 1)
			if worse := 100*(l.errs*of-l.erred*l.in) > l.in*of; l.in >= 100 && worse != strings.Contains(blamed, fmt.Sprint(i)) {
				t.Fatalf("workload %d is worse: %t, but the blame is on %q", i, worse, blamed)
			}
		}
		if (total < 100) != (check.Result == api.GateInconclusive) {
			t.Fatalf("%v requests gave %+v", total, check)
		}
		if check, _ := verdict(Options{MinRequests: 1}, steady); failed(check) {
			t.Fatalf("unchanged rates failed: %+v", check)
		}
		slices.Reverse(loads)
		if reversed, _ := verdict(usual, loads); reversed.Result != check.Result {
			t.Fatalf("the order changed %s to %s", check.Result, reversed.Result)
		}
	})
}

func TestRequestSeries(t *testing.T) {
	const wanted = `istio_requests_total{reporter="source",response_code="503"} 7` + "\n"
	for stats, want := range map[string]int{
		"": 0,
		"# TYPE istio_requests_total counter\n" + wanted:                        1,
		"envoy_odd{{{ 1\n" + wanted + "istio_requests_total_bytes{a=\"b\"} 9\n": 1,
	} {
		if series, err := requestSeries([]byte(stats)); err != nil || len(series) != want || want > 0 && series[0].GetUntyped().GetValue() != 7 {
			t.Errorf("%q: got %v, %v", stats, series, err)
		}
	}
	if series, err := requestSeries([]byte(wanted[:30])); err == nil {
		t.Errorf("half a line gave %v, want an error", series)
	}
	property(t, func(t *rapid.T) {
		noise := func() string { return string(rapid.SliceOf(rapid.Byte()).Draw(t, "noise")) }
		if series, err := requestSeries([]byte(noise() + "\n" + wanted + noise())); err != nil || len(series) != 1 {
			t.Fatalf("among other lines: got %v, %v", series, err)
		}
	})
}
