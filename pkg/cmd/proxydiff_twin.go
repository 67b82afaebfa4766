package cmd

import (
	"cmp"
	"context"
	"errors"
	"fmt"

	"github.com/spf13/pflag"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/meshupgrade/kubectl-meshupgrade/pkg/internal/app"
	"github.com/meshupgrade/kubectl-meshupgrade/pkg/internal/decide/targets"
	"github.com/meshupgrade/kubectl-meshupgrade/pkg/internal/live"
	"github.com/meshupgrade/kubectl-meshupgrade/pkg/internal/live/installer"
	"github.com/meshupgrade/kubectl-meshupgrade/pkg/internal/live/twin"
)

// twinFlags are those with which proxy-diff runs both sides on this machine.
type twinFlags struct {
	offline  offlineFlags
	tools    live.TwinTools
	istiods  istiodFlags
	istioctl live.IstioctlSource
}

// twinMark is on the flags that mean nothing without --to.
const twinMark = "twin"

func onlyForTwin(flag *pflag.Flag) bool { return flag.Annotations[twinMark] != nil }

func (f *twinFlags) bind(flags *pflag.FlagSet, target *targetFlags) {
	flags.StringVar(&target.to, "to", "", "Istio version to try on a twin, which installs nothing")
	own := pflag.NewFlagSet("", pflag.ContinueOnError)
	target.bindSettings(own)
	f.offline.bind(own)
	f.istiods.bind(own)
	bindIstioctlDownload(own, &f.istioctl)
	own.StringArrayVar(&f.tools.Istioctls, "istioctl", nil,
		"Path of the target's istioctl; found when absent; repeat it for the old side of manifests")
	own.StringArrayVar(&f.tools.Charts, "charts", nil,
		"Place of the target's Helm charts, as for canary; repeat it for the old side of manifests")
	own.VisitAll(func(flag *pflag.Flag) { flag.Annotations = map[string][]string{twinMark: {}} })
	flags.AddFlagSet(own)
}

func (f *twinFlags) check(
	flags *pflag.FlagSet,
	target *targetFlags,
	dumps bool,
	fromFile sets.Set[string],
) (err error) {
	switch {
	case !flags.Changed("to"), dumps && fromFile.Has("to"):
		target.to = ""
		flags.Visit(func(flag *pflag.Flag) {
			if onlyForTwin(flag) && !fromFile.Has(flag.Name) {
				err = fmt.Errorf("--%s is for a twin; also name the version to try with --to", flag.Name)
			}
		})
		return err
	case target.to == "":
		return errors.New("--to is empty; name a version, or leave the flag out")
	case dumps:
		return errors.New("--to is for previews, not for two pods or files; leave it out")
	}
	return f.offline.check(target.files, target.waiveFiles)
}

// programs returns those that the flags name.
func (f *twinFlags) programs() (_ live.TwinTools, err error) {
	for i, place := range f.tools.Charts {
		if f.tools.Charts[i], err = installer.ChartSource(place); err != nil {
			return f.tools, err
		}
	}
	return f.istiods.into(f.tools)
}

// istiodFlags say where a twin's programs come from.
type istiodFlags struct {
	named    []string
	download bool
}

func (f *istiodFlags) bind(flags *pflag.FlagSet) {
	flags.StringArrayVar(&f.named, "istiod", nil, "A twin's pilot-discovery as VERSION=PATH; repeatable")
	flags.BoolVar(&f.download, "download-istiod", false,
		"Take a twin's pilot-discovery from the mesh's pilot image without asking, if it is not at hand")
}

func (f *istiodFlags) into(tools live.TwinTools) (live.TwinTools, error) {
	tools.DownloadIstiod = f.download
	for _, text := range f.named {
		named, err := twin.ParseNamed(text)
		if err != nil {
			return tools, err
		}
		tools.Istiods = append(tools.Istiods, named)
	}
	return tools, nil
}

func (a *cli) runTwin(
	ctx context.Context, f *proxyDiffFlags, target targets.Target, options app.DiffOptions,
) (diff app.Diff, err error) {
	request := app.TwinRequest{Workloads: f.workloads, Target: target, Istioctl: f.twin.istioctl}
	if request.Tools, err = f.twin.programs(); err != nil {
		return diff, err
	}
	if len(f.twin.offline.paths) == 0 {
		session, err := a.session()
		if err != nil {
			return diff, err
		}
		// One file serves the whole upgrade, and after canary the real revision can be asked.
		if a.config.took.Has("to") && session.UnderWay(ctx) {
			return session.ProxyDiff(ctx, f.workloads, options)
		}
		request.Namespace = session.Cluster.Namespace
		return session.Twin(ctx, request, options)
	}
	if request.Files, err = f.twin.offline.read(a.In); err != nil {
		return diff, err
	}
	request.Namespace = cmp.Or(*a.kube.Namespace, metav1.NamespaceDefault)
	return a.sessionOn(nil).Twin(ctx, request, options)
}
