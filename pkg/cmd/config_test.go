package cmd

import (
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/google/jsonschema-go/jsonschema"
	"github.com/spf13/pflag"
	"k8s.io/cli-runtime/pkg/genericiooptions"
)

// configured returns the flags that a command line has set, given a file in another folder.
func configured(t *testing.T, file string, args ...string) (string, error) {
	t.Helper()
	t.Chdir(t.TempDir())
	if err := errors.Join(os.Mkdir("ops", 0o700), os.WriteFile("ops/up.yaml", []byte(file), 0o600)); err != nil {
		t.Fatal(err)
	}
	a := newCLI(genericiooptions.NewTestIOStreamsDiscard())
	cmd, rest, err := a.rootCommand().Find(append(args, "--config", "ops/up.yaml"))
	if err := errors.Join(err, cmd.ParseFlags(rest)); err != nil {
		t.Fatal(err)
	}
	err = a.config.apply(cmd)
	var set []string
	cmd.Flags().Visit(func(flag *pflag.Flag) {
		if flag.Name != "config" {
			set = append(set, flag.Name+"="+filepath.ToSlash(flag.Value.String()))
		}
	})
	return strings.Join(set, " "), err
}

const upgradeFile = `# The March upgrade
to: 1.30
filename: istio.yaml
waves: [staging, 100%]
soak: 5m
expect-plan: "0123"
charts: oci://charts.example/istio
waive:
  proxy-skew: one VM, which goes in April
`

func TestEachCommandTakesItsFlagsFromTheFile(t *testing.T) {
	const target = "charts=oci://charts.example/istio filename=[ops/istio.yaml] "
	for line, want := range map[string]string{
		"precheck":         target + "to=1.30 waive=[proxy-skew]",
		"canary --soak 1s": target + "soak=1s to=1.30 waive=[proxy-skew] waves=staging,100%",
		"promote -f a": "charts=oci://charts.example/istio expect-plan=0123 filename=[a] soak=5m0s to=1.30 " +
			"waive=[proxy-skew] waves=staging,100%",
		"status": "",
	} {
		for _, file := range []string{
			upgradeFile, "\ufeff" + strings.ReplaceAll(upgradeFile, "\n", "\r\n"),
			"---\n" + strings.Replace(upgradeFile, "soak", "---\nsoak", 1) + "---\n",
		} {
			if got, err := configured(t, file, strings.Fields(line)...); got != want || err != nil {
				t.Errorf("%s: got %q, %v; want %q", line, got, err, want)
			}
		}
	}
}

func TestASlipInTheFileNamesItsLine(t *testing.T) {
	for slip, want := range map[string]string{
		"sook: 5m": "no command has a flag --sook", "yes: true": "cannot hold yes", "to: 1.31": "is on line 1 too",
		"soak: 5": "takes a duration", "gate-command:": "needs a plain value", "soak: [1m]": "not a list",
		"set: {a: b}": "cannot be a map", "config: other.yaml": "no command has", "waive: [[a]]": "plain value",
		"on-failure: hault": "not one of", "evict: yes": "true or false",
	} {
		for _, command := range []string{"promote", "precheck"} {
			_, err := configured(t, "to: 1.32\n"+slip, command)
			if got := fmt.Sprint(
				err,
			); !strings.HasPrefix(got, "ops/up.yaml: line 2: ") ||
				!strings.Contains(got, want) {
				t.Errorf("%s, %s: got %v, want %q", command, slip, err, want)
			}
		}
	}
}

func TestOtherWordsLeadToTheCommand(t *testing.T) {
	for line, want := range map[string]string{
		"upgrade": "guide", "undo": "rollback", "history": "status", "diff": "proxy-diff",
		"precheck 1.32.0": "--to 1.32.0",
	} {
		if code, _, errOut := runPlugin(t, strings.Fields(line)...); code != 1 || !strings.Contains(errOut, want) {
			t.Errorf("%s: exit %d: %s", line, code, errOut)
		}
	}
}

func TestDocsOfTheConfigFile(t *testing.T) {
	text := func() *jsonschema.Schema { return &jsonschema.Schema{Types: []string{"string", "number"}} }
	schema := &jsonschema.Schema{
		Schema: "https://json-schema.org/draft/2020-12/schema", Title: "The file of kubectl meshupgrade --config",
		Type: "object", Properties: map[string]*jsonschema.Schema{},
		AdditionalProperties: &jsonschema.Schema{Not: &jsonschema.Schema{}},
	}
	for name, flag := range configKeys(newRoot()) {
		value := text()
		kinds := map[string]string{"bool": "boolean", "int": "integer", "float64": "number"}
		if kind := kinds[flag.Value.Type()]; kind != "" {
			value.Types, value.Type = nil, kind
		}
		if _, repeatable := flag.Value.(pflag.SliceValue); repeatable || name == "waves" {
			value.Types, value.Items = append(value.Types, "array"), text()
		}
		if name == "waive" {
			value.Types, value.AdditionalProperties = append(value.Types, "object"), text()
		}
		value.Description, schema.Properties[name] = flag.Usage, value
	}
	page, err := json.MarshalIndent(schema, "", " ")
	if err != nil {
		t.Fatal(err)
	}
	generated(t, "config.schema.json", string(page)+"\n")
}
