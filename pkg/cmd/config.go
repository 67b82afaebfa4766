package cmd

import (
	"cmp"
	"errors"
	"fmt"
	"path/filepath"
	"slices"
	"strings"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/meshupgrade/kubectl-meshupgrade/pkg/internal/decide/upgrade"
	"github.com/meshupgrade/kubectl-meshupgrade/pkg/internal/model/config"
	"github.com/meshupgrade/kubectl-meshupgrade/pkg/internal/model/record"
)

// configFile is what --config has supplied.
type configFile struct {
	path string
	// took holds the flags whose values came from it.
	took sets.Set[string]
	// reasons are those of its waivers.
	reasons map[string]string
}

// pathFlags are relative to the file that holds them.
var pathFlags = []string{
	"filename", "waive-file", "snapshot", "checkout", "catalog", "prometheus-config", "istioctl", "istiod", "charts",
	"kubeconfig", "cache-dir", "certificate-authority", "client-certificate", "client-key",
}

// configKeys returns the flags of all commands that a file may hold.
func configKeys(root *cobra.Command) map[string]*pflag.Flag {
	keys := map[string]*pflag.Flag{}
	for _, cmd := range append(root.Commands(), root) {
		cmd.LocalFlags().VisitAll(func(flag *pflag.Flag) {
			if cmd.Name() != "completion" && !slices.Contains([]string{"yes", "config", "help"}, flag.Name) {
				keys[flag.Name] = cmp.Or(keys[flag.Name], flag)
			}
		})
	}
	return keys
}

// apply sets those flags of a command that the command line has not.
func (c *configFile) apply(cmd *cobra.Command) error {
	if !cmd.Flags().Changed("config") {
		return nil
	} else if c.path == "" || c.path == "-" {
		return errors.New("--config takes the path of a file; name one, or leave the flag out")
	}
	data, err := readFileWithin("--config", c.path, nil, config.MaxSize)
	if err != nil {
		return err
	}
	entries, err := config.Parse(c.path, data)
	known := configKeys(cmd.Root())
	c.took = sets.New[string]()
	for _, entry := range entries {
		if err := c.set(cmd, known[entry.Key], entry); err != nil {
			return fmt.Errorf("%s: line %d: %w", c.path, entry.Line, err)
		}
	}
	return err
}

func (c *configFile) set(cmd *cobra.Command, known *pflag.Flag, entry config.Entry) error {
	if err := checkEntry(known, entry); err != nil {
		return err
	}
	flags := cmd.Flags()
	flag := flags.Lookup(entry.Key)
	// One file serves the whole upgrade, and each command's plan has a digest of its own.
	otherPlan := entry.Key == "expect-plan" && cmd.Name() != string(upgrade.Promote)
	if flag == nil || flag.Changed || flag.Hidden || otherPlan {
		return nil
	}
	if c.took.Insert(entry.Key); entry.Reasons != nil {
		c.reasons = entry.Reasons
	}
	values := slices.Clone(entry.Values)
	if slices.Contains(pathFlags, entry.Key) {
		for i, value := range values {
			values[i] = c.beside(entry.Key, value)
		}
	}
	if list, is := flag.Value.(pflag.SliceValue); is && entry.List {
		return cmp.Or(flags.Set(entry.Key, ""), list.Replace(values))
	}
	if flags.Set(entry.Key, strings.Join(values, ",")) != nil {
		return fmt.Errorf("%s takes a %s; see: %s --help", entry.Key, flag.Value.Type(), cmd.CommandPath())
	}
	return nil
}

// checkEntry also checks the keys of other commands, so that a slip shows at the first step.
func checkEntry(known *pflag.Flag, entry config.Entry) error {
	if entry.Key == "yes" {
		return errors.New("a file cannot hold yes; whoever runs the command agrees with --yes")
	} else if known == nil {
		return fmt.Errorf("no command has a flag --%s; correct it, or leave it out", entry.Key)
	}
	_, repeatable := known.Value.(pflag.SliceValue)
	switch {
	case entry.Reasons != nil && entry.Key != "waive":
		return fmt.Errorf("%s cannot be a map, as only waive can; write it as on the command line", entry.Key)
	case entry.List && !repeatable && entry.Key != "waves":
		return fmt.Errorf("%s takes one value, not a list", entry.Key)
	}
	return nil
}

// beside returns a path as seen from the working folder.
func (c *configFile) beside(flag, value string) string {
	if version, path, named := strings.Cut(value, "="); flag == "istiod" && named {
		return version + "=" + c.beside("", path)
	}
	onPath := flag == "istioctl" && filepath.Base(value) == value
	dropped := flag == "prometheus-config" && value == record.None
	if value == "" || value == "-" || filepath.IsAbs(value) || strings.Contains(value, "://") || onPath || dropped {
		return value
	}
	if dir := filepath.Dir(c.path); dir != "." {
		return filepath.Join(dir, value)
	}
	return value
}

// given returns those of the flags that the file has not supplied.
func (c *configFile) given(names ...string) []string { return slices.DeleteFunc(names, c.took.Has) }
