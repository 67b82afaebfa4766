package health

import (
	"flag"
	"fmt"
	"slices"
	"strings"
	"testing"

	"pgregory.net/rapid"

	"github.com/meshupgrade/kubectl-meshupgrade/pkg/api"
	"github.com/meshupgrade/kubectl-meshupgrade/pkg/internal/model/step"
)

var usual = step.Gates{MaxErrorIncrease: 1, MinRequests: 100}

func property(t *testing.T, holds func(*rapid.T)) {
	t.Helper()
	if err := flag.Set("rapid.seed", "1"); err != nil {
		t.Fatal(err)
	}
	rapid.Check(t, holds)
}

func failed(check api.GateCheck) bool { return check.Result == api.GateFailed }

// load is one workload's inbound errors and requests, before the move and after it.
type load struct{ erred, of, errs, in float64 }

// compare judges the traffic of members that had these requests before the move, and those after it.
func compare(gates step.Gates, before, after step.Counts) api.GateCheck {
	w := wave{Gate: step.Gate{Gates: gates}, Evidence: step.Evidence{Traffic: after}}
	for object := range after {
		w.present = append(w.present, step.Member{Object: object, Before: before[object]})
	}
	slices.SortFunc(w.present, func(a, b step.Member) int { return strings.Compare(a.Name, b.Name) })
	return w.traffic()
}

// judgeLoads names the workloads by their index.
func judgeLoads(gates step.Gates, loads []load) (check api.GateCheck, blamed string) {
	before, after := step.Counts{}, step.Counts{}
	for i, l := range loads {
		object := api.Object{Name: fmt.Sprint(i)}
		before[object] = map[string]step.Traffic{"destination": {Errors: l.erred, Requests: l.of}}
		after.Add(object, "destination", "503", "", l.errs)
		after.Add(object, "destination", "200", "", l.in-l.errs)
	}
	check = compare(gates, before, after)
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
		{
			"a long baseline does not outweigh its neighbour's", []load{{0, 1e6, 0, 60}, {5, 10, 30, 60}},
			api.GatePassed, "",
		},
	} {
		if check, blamed := judgeLoads(usual, c.loads); check.Result != c.want || blamed != c.blamed {
			t.Errorf("%s: got %+v, want %s blaming %q", c.name, check, c.want, c.blamed)
		}
	}
}

func TestCompareKeepsDirectionsApart(t *testing.T) {
	after := step.Counts{}
	after.Add(api.Object{}, "destination", "200", "", 1e6)
	after.Add(api.Object{}, "source", "503", "", 100)
	check := compare(usual, nil, after)
	if len(check.Problems) != 1 || !strings.HasPrefix(check.Problems[0].Reason, "100.0% of 100 outbound") {
		t.Errorf("got %+v, want the outbound requests blamed", check)
	}
}

func TestWhatCountsAsAFailure(t *testing.T) {
	// An answer is an HTTP status, and perhaps a gRPC one. Each stands for 100 requests.
	countsOf := func(answers string) step.Counts {
		counts := step.Counts{}
		for answer := range strings.FieldsSeq(answers) {
			code, grpcStatus, _ := strings.Cut(answer, "/")
			counts.Add(web, "source", code, grpcStatus, 100)
		}
		return counts
	}
	for _, c := range []struct{ before, after, want string }{
		{"200", "200 204 302 200/0", ""},
		{"200", "200 500", "50.0% of 200 outbound requests failed"},
		{"200", "200 200/14", "50.0% of 200 outbound requests failed"},
		{"200", "200 503/14", "50.0% of 200 outbound requests failed"},
		{"200", "200 401", "got 401 or 403"},
		{"200", "200 403", "got 401 or 403"},
		{"200", "200 404", "got 404"},
		{"200", "200 0", "were reset"},
		{"200", strings.Repeat("200 ", 124) + "404", ""},
		{"200", strings.Repeat("200 ", 123) + "404 0", "failed in some way"},
		{"200 401 404 0", "200 401 404 0", ""},
		{"200 503", "200 404", "got 404"},
	} {
		check := compare(usual, countsOf(c.before), countsOf(c.after))
		if failed(check) != (c.want != "") || !strings.Contains(fmt.Sprint(check.Problems), c.want) {
			t.Errorf("%s, then %s: got %+v, want %q", c.before, c.after, check, c.want)
		}
	}
}

func TestCompareOnRandomLoads(t *testing.T) {
	someLoad := rapid.Custom(func(t *rapid.T) load {
		of, in := rapid.IntRange(0, 5000).Draw(t, "of"), rapid.IntRange(0, 300).Draw(t, "in")
		return load{
			float64(rapid.IntRange(0, of).Draw(t, "erred")), float64(of),
			float64(rapid.IntRange(0, in).Draw(t, "errs")), float64(in),
		}
	})
	property(t, func(t *rapid.T) {
		loads := rapid.SliceOfN(someLoad, 0, 8).Draw(t, "loads")
		check, blamed := judgeLoads(usual, loads)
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
			if worse := 100*(l.errs*of-l.erred*l.in) > l.in*of; l.in >= 100 &&
				worse != strings.Contains(blamed, fmt.Sprint(i)) {
				t.Fatalf("workload %d is worse: %t, but the blame is on %q", i, worse, blamed)
			}
		}
		if (total < 100) != (check.Result == api.GateInconclusive) {
			t.Fatalf("%v requests gave %+v", total, check)
		}
		if check, _ := judgeLoads(step.Gates{MinRequests: 1}, steady); failed(check) {
			t.Fatalf("unchanged rates failed: %+v", check)
		}
		slices.Reverse(loads)
		if reversed, _ := judgeLoads(usual, loads); reversed.Result != check.Result {
			t.Fatalf("the order changed %s to %s", check.Result, reversed.Result)
		}
	})
}
