package cmd

import (
	"errors"
	"fmt"
	"os"
	"time"

	"github.com/spf13/cobra"

	"github.com/meshupgrade/kubectl-meshupgrade/pkg/internal/model/progress"
	"github.com/meshupgrade/kubectl-meshupgrade/pkg/internal/model/support"
)

// todayVariable stands in for the clock, so that a run can be repeated with the same findings.
const todayVariable = "MESHUPGRADE_TODAY"

// bindCatalog gives --catalog to the commands that choose or judge a version.
func (a *cli) bindCatalog(root *cobra.Command, names ...string) {
	for _, name := range names {
		cmd, _, _ := root.Find([]string{name}) // They were just added.
		path := cmd.Flags().String("catalog", "",
			"File of Istio's support dates, patches and security bulletins, in place of the built-in one")
		cmd.PreRunE = func(cmd *cobra.Command, _ []string) error {
			day, err := today()
			if a.catalog = support.Embedded(); err == nil && cmd.Flags().Changed("catalog") {
				err = a.loadCatalog(*path)
			}
			a.catalog = a.catalog.On(day)
			return err
		}
	}
}

func today() (time.Time, error) {
	text := os.Getenv(todayVariable)
	if text == "" {
		return time.Now(), nil
	}
	day, err := time.Parse(time.DateOnly, text)
	if err != nil {
		return day, fmt.Errorf("%s: %q is not a day; write it like 2026-11-09, or unset it", todayVariable, text)
	}
	return day, nil
}

func (a *cli) loadCatalog(path string) error {
	if path == "" || path == "-" {
		return errors.New("--catalog takes the path of a file; name one, or leave the flag out")
	}
	data, err := readFile("--catalog", path, nil)
	if err != nil {
		return err
	}
	if a.catalog, err = support.Parse(path, data); err != nil {
		return fmt.Errorf("--catalog: %w", err)
	}
	if builtIn := support.Embedded().Date; a.catalog.Date.Before(builtIn) {
		a.printer.Event(progress.Event{Kind: progress.Info, Message: fmt.Sprintf(
			"%s is of %s, and the built-in facts are of %s; leave out --catalog to use those", path, a.catalog.Date,
			builtIn)})
	}
	return nil
}
