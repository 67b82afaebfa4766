package cmd

import (
	"errors"
	"io"
	"slices"

	"github.com/spf13/pflag"

	"github.com/meshupgrade/kubectl-meshupgrade/pkg/internal/live/repository"
)

// offlineFlags make a command read files in place of a cluster.
type offlineFlags struct {
	paths       []string
	kubeVersion string
}

func (f *offlineFlags) bind(flags *pflag.FlagSet) {
	flags.StringArrayVar(&f.paths, "snapshot", nil,
		"Judge a snapshot or manifests, not the cluster: a file, a folder or -; repeatable")
	flags.StringVar(&f.kubeVersion, "kube-version", "", "Kubernetes version to assume with --snapshot")
}

// check takes the other flags that can name a file.
func (f *offlineFlags) check(others ...[]string) error {
	inputs := slices.Concat(append(others, f.paths)...)
	switch {
	case len(f.paths) == 0 && f.kubeVersion != "":
		return errors.New("--kube-version goes with --snapshot; a cluster tells its own version")
	case len(slices.DeleteFunc(inputs, func(name string) bool { return name != "-" })) > 1:
		return errors.New("standard input can be read only once; give - to one flag, and files to the others")
	}
	return nil
}

func (f *offlineFlags) read(stdin io.Reader) (*repository.Contents, error) {
	kube, err := optionalVersion("--kube-version", f.kubeVersion)
	if err != nil {
		return nil, err
	}
	contents, err := repository.Read(f.paths, stdin)
	if err == nil && kube.Known() {
		for _, v := range contents.Variants {
			v.Snapshot.KubeVersion = "v" + kube.String()
		}
	}
	return contents, err
}
