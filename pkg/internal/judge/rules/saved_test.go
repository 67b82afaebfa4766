package rules

import (
	"bytes"
	"testing"

	"github.com/google/go-cmp/cmp"

	"github.com/meshupgrade/kubectl-meshupgrade/pkg/api"
	"github.com/meshupgrade/kubectl-meshupgrade/pkg/internal/judge/precheck"
	"github.com/meshupgrade/kubectl-meshupgrade/pkg/internal/live/files"
	"github.com/meshupgrade/kubectl-meshupgrade/pkg/internal/model/mesh"
)

// wantSameWhenSaved fails if a rule rests on something that a saved snapshot leaves out.
func wantSameWhenSaved(t *testing.T, in precheck.Input, live *api.PrecheckReport) {
	t.Helper()
	var saved bytes.Buffer
	if err := files.Write(&saved, in.Mesh.Snapshot); err != nil {
		t.Fatal(err)
	}
	read, err := files.Read([]string{"-"}, &saved)
	if err != nil {
		t.Fatal(err)
	}
	if in.Mesh, err = mesh.Build(read, in.Mesh.IstioNamespace); err != nil {
		t.Fatal(err)
	}
	if in.From != nil {
		in.From = in.Mesh.Revision(in.From.Name)
	}
	if diff := cmp.Diff(live, Run(in)); diff != "" {
		t.Errorf("a saved snapshot gives another report (-live +saved):\n%s", diff)
	}
}
