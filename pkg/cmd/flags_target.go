package cmd

import (
	"errors"
	"fmt"
	"io"
	"os"
	"slices"
	"strings"

	"github.com/spf13/pflag"

	"github.com/meshupgrade/kubectl-meshupgrade/pkg/internal/app"
	"github.com/meshupgrade/kubectl-meshupgrade/pkg/internal/decide/targets"
	"github.com/meshupgrade/kubectl-meshupgrade/pkg/internal/judge/rules"
	"github.com/meshupgrade/kubectl-meshupgrade/pkg/internal/model/overlay"
	"github.com/meshupgrade/kubectl-meshupgrade/pkg/internal/model/progress"
	"github.com/meshupgrade/kubectl-meshupgrade/pkg/internal/model/release"
	"github.com/meshupgrade/kubectl-meshupgrade/pkg/internal/model/settings"
)

// targetFlags say which upgrade is meant.
type targetFlags struct {
	waiverFlags
	to, from, revision, fromRevision string
	files, sets                      []string
	skipIstioctl                     bool
}

func (f *targetFlags) bind(flags *pflag.FlagSet) {
	f.waiverFlags.bind(flags)
	flags.StringVar(&f.to, "to", "", "Istio version to upgrade to; after canary, the journal supplies it")
	f.bindSettings(flags)
	flags.StringVar(&f.revision, "revision", "", "Name of the new revision; defaults to the version with dashes")
	flags.StringVar(&f.fromRevision, "from-revision", "", "Revision to upgrade from, where several run")
	flags.BoolVar(&f.skipIstioctl, "skip-istioctl", false, "Do not run istioctl's own precheck and validation")
}

func (f *targetFlags) bindSettings(flags *pflag.FlagSet) {
	flags.StringVar(&f.from, "from", "", "Istio version to upgrade from; defaults to what the cluster runs")
	flags.StringArrayVarP(
		&f.files,
		"filename",
		"f",
		nil,
		"Install overlay: an IstioOperator, or Helm values for istiod alone; repeatable, and later files win",
	)
	flags.StringArrayVar(&f.sets, "set", nil, "Overlay setting as PATH=VALUE; repeatable")
}

// into sets a command's target, and each context's own overlay where -f names one for each.
func (f *targetFlags) into(a *cli, command *app.Command) (err error) {
	if err = f.target(a, &command.Target); err != nil {
		return err
	}
	return f.overlaysInto(a, command)
}

func (f *targetFlags) overlaysInto(a *cli, command *app.Command) (err error) {
	if !slices.ContainsFunc(f.files, func(name string) bool { return strings.Contains(name, app.ContextWord) }) {
		command.Given, err = f.overlay(a, "")
		return err
	} else if slices.Contains(f.files, "-") {
		return errors.New("-f - is read once, so it cannot go with " + app.ContextWord + "; save it as a file")
	}
	overlays := map[string]settings.Given{}
	for _, name := range a.contextNames() {
		if overlays[name], err = f.overlay(a, name); err != nil {
			return err
		}
	}
	command.Given, command.Overlays = overlays[a.contextNames()[0]], overlays
	return nil
}

func (f *targetFlags) target(a *cli, target *targets.Target) (err error) {
	target.Revision, target.FromRevision, target.SkipIstioctl = f.revision, f.fromRevision, f.skipIstioctl
	if target.To, err = optionalVersion("--to", f.to); err != nil {
		return err
	}
	if target.From, err = optionalVersion("--from", f.from); err != nil {
		return err
	}
	target.Reasons = map[string]string{}
	for text, reason := range a.config.reasons {
		if waiver, err := rules.ParseWaivers([]string{text}); err == nil {
			target.Reasons[waiver.Strings()[0]] = reason
		}
	}
	target.Waivers, err = f.waivers(a.In)
	return err
}

func (f *targetFlags) overlay(a *cli, context string) (given settings.Given, err error) {
	if len(f.files) == 0 {
		return settings.Given{Sets: f.sets}, overlay.CheckSets(f.sets)
	}
	files := make([]overlay.File, len(f.files))
	for i, name := range f.files {
		files[i].Name = app.ForContext(name, context)
		if files[i].Data, err = readFile("-f", files[i].Name, a.In); err != nil {
			return given, err
		}
		if others := overlay.LeftOut(files[i]); len(others) > 0 {
			a.printer.Event(progress.Event{Kind: progress.Info, Message: fmt.Sprintf(
				"taking only the IstioOperator of %s, and leaving out: %s", files[i].Name, strings.Join(others, ", "))})
		}
	}
	given.File, err = overlay.Parse(files, f.sets)
	return given, err
}

func optionalVersion(flag, text string) (release.Version, error) {
	if text == "" {
		return release.Version{}, nil
	}
	version, err := release.Parse(text)
	if err != nil {
		return version, fmt.Errorf("%s: %w", flag, err)
	}
	return version, nil
}

// waiverFlags are on every command that judges.
type waiverFlags struct {
	waive, waiveFiles []string
}

func (f *waiverFlags) bind(flags *pflag.FlagSet) {
	flags.StringSliceVar(&f.waive, "waive", nil,
		"Accept a finding, as RULE[:KIND/NS/NAME] or proxy-diff:ID; repeatable")
	flags.StringArrayVar(&f.waiveFiles, "waive-file", nil, "File of waivers, one a line")
}

func (f *waiverFlags) waivers(stdin io.Reader) ([]string, error) {
	texts := f.waive
	for _, name := range f.waiveFiles {
		data, err := readFile("--waive-file", name, stdin)
		if err != nil {
			return nil, err
		}
		more, err := rules.ParseWaiverFile(name, data)
		if err != nil {
			return nil, err
		}
		texts = append(texts, more...)
	}
	waivers, err := rules.ParseWaivers(texts)
	return waivers.Strings(), err
}

// maxSmallFile is far above any real overlay or waiver file, and keeps a wrong path from filling memory.
const maxSmallFile = 16 << 20

// readFile reads a small file, or standard input for "-".
func readFile(flag, name string, stdin io.Reader) ([]byte, error) {
	return readFileWithin(flag, name, stdin, maxSmallFile)
}

func readFileWithin(flag, name string, stdin io.Reader, limit int) ([]byte, error) {
	source := stdin
	if name != "-" {
		file, err := os.Open(name)
		if err != nil {
			return nil, fmt.Errorf("%s: %w; check the path", flag, err)
		}
		defer file.Close()
		source = file
	}
	data, err := io.ReadAll(io.LimitReader(source, int64(limit)+1))
	if err != nil {
		return nil, fmt.Errorf("%s: %w; name a file", flag, err)
	}
	if len(data) > limit {
		return nil, fmt.Errorf("%s: %s is larger than %d MiB; check the path", flag, name, limit>>20)
	}
	return data, nil
}
