package cmd

import (
	"cmp"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/meshupgrade/kubectl-meshupgrade/pkg/internal/decide/phases"
	"github.com/meshupgrade/kubectl-meshupgrade/pkg/internal/decide/policy"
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
	otherPlan := entry.Key == "expect-plan" && cmd.Name() != string(phases.Promote)
	if flag == nil {
		// Another command's flag is only tried.
		return checkValue(known.Value.Set(strings.Join(entry.Values, ",")), known, entry)
	} else if flag.Changed || flag.Hidden || otherPlan {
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
	return checkValue(flags.Set(entry.Key, strings.Join(values, ",")), flag, entry)
}

// checkValue explains what setting a flag gave. It quotes no value that could be a credential.
func checkValue(err error, flag *pflag.Flag, entry config.Entry) error {
	value := new(strings.Join(entry.Values, ","))
	switch {
	case entry.Key == "waves":
		return policy.Check(record.Options{Waves: value})
	case entry.Key == "strategy":
		return policy.Check(record.Options{Strategy: value})
	case entry.Key == "on-failure":
		return policy.Check(record.Options{OnFailure: value})
	case err == nil || entry.List:
		return nil
	}
	kind := map[string]string{"bool": "true or false", "duration": "a duration, such as 5m"}[flag.Value.Type()]
	return fmt.Errorf("%s takes %s", entry.Key, cmp.Or(kind, "a plain "+flag.Value.Type()))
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
	if home, err := os.UserHomeDir(); err == nil && strings.HasPrefix(value, "~/") {
		return filepath.Join(home, value[1:])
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
