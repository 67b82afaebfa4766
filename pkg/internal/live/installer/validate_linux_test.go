package installer

import (
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
)

func TestValidateTellsWarningsAndFailuresFromRefusals(t *testing.T) {
	const warning = `Warning: \n\t* Sidecar/a/object-0: odd\n`
	objects := []*unstructured.Unstructured{{}, {}}
	for name, tt := range map[string]struct {
		prints string
		want   [][]string
	}{
		"refusal": {
			warning + `Error: 2 errors occurred:\n\t* Sidecar/a/object-1: one\n\t* Sidecar/a/object-1: two:\n\t* b\n\n`,
			[][]string{nil, {"one", "two:\n\t* b"}},
		},
		"crash": {warning + `panic: hunter2\n`, nil},
		"stopped early": {
			`Error: 2 errors occurred:\n\t* Sidecar/a/object-0: one\n\t* failed to decode file -: hunter2\n`, nil,
		},
	} {
		got, err := scriptedIstioctl(t, 31, "printf '"+tt.prints+"' >&2; exit 1").Validate(t.Context(), objects)
		if !cmp.Equal(got, tt.want) || (err != nil) != (tt.want == nil) ||
			err != nil && strings.Contains(err.Error(), "hunter2") {
			t.Errorf("%s: got %q, %v", name, got, err)
		}
	}
}
