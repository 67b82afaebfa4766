package cmd

import (
	"regexp"
	"slices"
	"strings"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"
)

var plainWord = regexp.MustCompile(`^[\w@%+=:,./-]+$`)

// privateFlags can hold a credential, so their values are never repeated.
var privateFlags = []string{
	"set", "prometheus", "prometheus-matcher", "prometheus-query", "gate-command", "istioctl-mirror",
}

// sharedFlags returns a function that repeats the flags of one command which a line of a sibling takes too.
func (a *cli) sharedFlags(cmd *cobra.Command) func(line string) string {
	return func(line string) string {
		sibling, _, _ := strings.Cut(line, " ")
		other, _, _ := cmd.Root().Find([]string{sibling}) // The root stands in for an unknown one.
		var names []string
		other.LocalNonPersistentFlags().VisitAll(func(flag *pflag.Flag) {
			onTwin := strings.Contains(line, " --to ")
			switch {
			case flag.Name == "to", flag.Name == "contexts": // The line has these already.
			case flag.Name == "fail-on": // Its words differ.
			case sibling == "canary" && flag.Name == "waves": // The guide moves its one namespace in one wave.
			case sibling == "proxy-diff" && (onTwin && flag.Name == "use-tokens" || !onTwin && onlyForTwin(flag)):
			default:
				names = append(names, flag.Name)
			}
		})
		return repeated(cmd.Flags(), a.config.given(names...)...)
	}
}

// repeated writes out those of the named flags that were given, ready to be pasted into a shell.
func repeated(flags *pflag.FlagSet, names ...string) string {
	var text strings.Builder
	for _, name := range names {
		flag := flags.Lookup(name)
		if flag == nil || !flag.Changed {
			continue
		}
		values := []string{flag.Value.String()}
		if list, ok := flag.Value.(pflag.SliceValue); ok {
			values = list.GetSlice()
		}
		if name == "contexts" {
			values = []string{strings.Join(values, ",")}
		}
		spelling := "--" + name
		if flag.Shorthand != "" {
			spelling = "-" + flag.Shorthand
		}
		for _, value := range values {
			switch {
			case flag.Value.Type() == "bool":
				text.WriteString(" " + spelling + strings.TrimSuffix("="+value, "=true"))
				continue
			case slices.Contains(privateFlags, name):
				value = "..."
			case !plainWord.MatchString(value):
				value = "'" + strings.ReplaceAll(value, "'", `'\''`) + "'"
			}
			text.WriteString(" " + spelling + " " + value)
		}
	}
	return text.String()
}
