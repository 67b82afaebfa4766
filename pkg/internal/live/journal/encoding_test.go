package journal

import (
	"crypto/sha256"
	"flag"
	"fmt"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	"pgregory.net/rapid"

	"github.com/meshupgrade/kubectl-meshupgrade/pkg/api"
	"github.com/meshupgrade/kubectl-meshupgrade/pkg/internal/model/record"
	"github.com/meshupgrade/kubectl-meshupgrade/pkg/internal/model/step"
)

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func relabel(namespace string, before, after step.Value) step.Edit {
	return step.Edit{Ref: step.Ref{Object: api.Object{Kind: "Namespace", Name: namespace}}, Fields: []step.Field{
		{Path: step.Path{"metadata", "labels", "istio.io/rev"}, Before: before, After: after},
		{Path: step.Path{"metadata", "labels", "istio-injection"}, Before: `"enabled"`},
	}}
}

// largeRecord has names of the greatest length, which do not compress well.
func largeRecord() *record.Record {
	edits := make([]step.Edit, 5000)
	for i := range edits {
		edits[i] = relabel(fmt.Sprintf("%x", sha256.Sum256(fmt.Append(nil, i)))[:63], "", `"meshupgrade-canary"`)
	}
	r := recordIn(api.PhasePromoting)
	r.Remember(edits...)
	return r
}

func recordIn(phase api.Phase) *record.Record {
	return &record.Record{Upgrade: api.Upgrade{To: "1.32.0", FromRevision: "old", ToRevision: "new"}, Phase: phase}
}

func TestRecordsSurviveEncoding(t *testing.T) {
	must(t, flag.Set("rapid.seed", "1"))
	rapid.Check(t, func(t *rapid.T) {
		size := rapid.SampledFrom([]int{0, maxReadable}).Draw(t, "size")
		r := &record.Record{Phase: api.PhaseCanary, Charts: strings.Repeat("x", size)}
		for _, text := range rapid.SliceOf(rapid.String()).Draw(t, "texts") {
			r.Remember(relabel(text, "", step.ValueOf(text)))
		}
		content, err := encode(recordKey, r)
		if err != nil {
			t.Fatal(err)
		}
		stored := configMapOf(newHeader("istio-system"), content)
		if readable := stored.Data[recordKey] != ""; readable != (r.Charts == "") {
			t.Fatalf("readable = %v", readable)
		}
		got, err := decode[record.Record](recordKey, entriesOf(stored))
		if diff := cmp.Diff(r, got); err != nil || diff != "" {
			t.Fatalf("%v (-want +got):\n%s", err, diff)
		}
	})
}

func TestDecodeRefuses(t *testing.T) {
	for want, stored := range map[string]entries{
		"no valid formatVersion": {recordKey: []byte("{}")},
		"newer":                  {versionKey: []byte("2")},
		"no record.json":         {versionKey: []byte("1")},
		"record.json:":           {versionKey: []byte("1"), recordKey: []byte(`{"phase":`)},
		"record.json.gz:":        {versionKey: []byte("1"), recordKey + packedSuffix: []byte("plain")},
	} {
		if _, err := decode[record.Record](recordKey, stored); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("error = %v, want one with %q", err, want)
		}
	}
}
