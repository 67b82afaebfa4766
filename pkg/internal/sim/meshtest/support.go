package meshtest

import (
	_ "embed"
	"errors"
	"testing"
	"time"

	"github.com/meshupgrade/kubectl-meshupgrade/pkg/internal/model/support"
)

// SupportFile is a catalog that is never regenerated, so that newer facts change no test.
//
//go:embed support.yaml
var SupportFile string

// Support returns that catalog as of a day such as 2026-12-27.
func Support(t testing.TB, today string) support.Catalog {
	t.Helper()
	day, badDay := time.Parse(time.DateOnly, today)
	catalog, err := support.Parse("support.yaml", []byte(SupportFile))
	if err := errors.Join(badDay, err); err != nil {
		t.Fatal(err)
	}
	return catalog.On(day)
}
