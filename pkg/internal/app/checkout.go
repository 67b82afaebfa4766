package app

import (
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/meshupgrade/kubectl-meshupgrade/pkg/api"
	"github.com/meshupgrade/kubectl-meshupgrade/pkg/internal/decide/checkout"
	"github.com/meshupgrade/kubectl-meshupgrade/pkg/internal/decide/sources"
	"github.com/meshupgrade/kubectl-meshupgrade/pkg/internal/live/files"
)

// Checkout is a folder of the team's own files. The zero value is none.
type Checkout struct {
	Dir    string
	DryRun bool
}

// check finds a bad folder before anything is written to the cluster.
func (c Checkout) check() error {
	if c.Dir == "" {
		return nil
	}
	_, err := files.ReadCheckout(c.Dir)
	return err
}

// edit makes the changes in the folder as it is now, and adds what became of each to the report.
func (c Checkout) edit(report *api.Sources, need sources.Files) error {
	before, err := files.ReadCheckout(c.Dir)
	if err != nil {
		return err
	}
	result := checkout.Edit(before, need.Changes, need.Releases)
	for i, placed := range result.Placed {
		for j, file := range placed {
			report.SourceChanges[i].Fields[j].File = file
		}
	}
	report.Checkout = &api.Checkout{
		Files: slices.AppendSeq([]string{}, maps.Keys(result.Files)), Problems: result.Problems,
	}
	if slices.Sort(report.Checkout.Files); c.DryRun {
		report.Checkout.Diff = checkout.Diff(before, result.Files)
		return nil
	}
	return files.WriteCheckout(c.Dir, before, result.Files)
}

// afterRun edits the folder, unless the run was turned away or cut short.
func (c Checkout) afterRun(report *api.RunReport, need sources.Files) error {
	if report.Outcome == api.OutcomeBlocked || report.Outcome == api.OutcomeInterrupted {
		return nil
	}
	if err := c.edit(&report.Sources, need); err != nil {
		return fmt.Errorf("%w\nThe cluster is not affected: %s Run the same command again.", err, report.Summary)
	}
	switch edited := len(report.Checkout.Files) > 0 && !c.DryRun; {
	case len(report.Checkout.Problems) > 0 && report.Outcome.ExitCode() == api.ExitOK:
		report.Outcome = api.OutcomeNeedsPerson
		report.Summary += " Some changes were not made in " + c.Dir + "."
		report.Next = strings.TrimSuffix("make those by hand; then: "+report.Next, "; then: ")
	case edited:
		report.Summary = strings.TrimSuffix(report.Summary, " Nothing was changed.") +
			" Review and commit the edits in " +
			c.Dir + "."
	}
	return nil
}
