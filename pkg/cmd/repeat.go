package cmd

import (
	"regexp"
	"strings"

	"github.com/spf13/pflag"
)

var plainWord = regexp.MustCompile(`^[\w@%+=:,./-]+$`)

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
		spelling := "--" + name
		if flag.Shorthand != "" {
			spelling = "-" + flag.Shorthand
		}
		for _, value := range values {
			if !plainWord.MatchString(value) {
				value = "'" + strings.ReplaceAll(value, "'", `'\''`) + "'"
			}
			text.WriteString(" " + spelling + " " + value)
		}
	}
	return text.String()
}
