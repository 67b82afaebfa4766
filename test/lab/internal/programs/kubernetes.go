package programs

import (
	"cmp"
	"context"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
)

const condaKubernetes = "1.34.3"

// envHelm holds the absolute path of a helm to use instead of the lab's own.
const envHelm = "MESHUPGRADE_LAB_HELM"

var condaPackages = []string{
	"kubernetes-server=" + condaKubernetes,
	"kubernetes-client=" + condaKubernetes,
	"kubernetes-helm=4.2",
}

// kubernetes fills in the control plane's programs, kubectl and helm.
func (b *builder) kubernetes(ctx context.Context, p *Programs) error {
	prebuilt, err := b.fromConda(ctx)
	if ctx.Err() != nil {
		return ctx.Err()
	}
	if err != nil {
		b.report(fmt.Sprintf("falling back to a build from source: %v", err))
	}
	// conda-forge's etcd is too old to tell the API server's cache when it is current, so every list would wait.
	etcdDir, err := b.compileEtcd(ctx)
	if err != nil {
		return err
	}
	kubeDir, helmDir := prebuilt, prebuilt
	if prebuilt == "" {
		if kubeDir, err = b.compileKubernetes(ctx); err != nil {
			return err
		}
		if helmDir, err = b.compileHelm(ctx, "helm", "helm.sh/helm/v4"); err != nil {
			return err
		}
	}
	p.APIServer = filepath.Join(kubeDir, "kube-apiserver")
	p.ControllerManager = filepath.Join(kubeDir, "kube-controller-manager")
	p.Kubectl = filepath.Join(kubeDir, "kubectl")
	p.Etcd = filepath.Join(etcdDir, "etcd")
	p.Helm = cmp.Or(os.Getenv(envHelm), filepath.Join(helmDir, "helm"))
	return nil
}

// fromConda returns the folder of conda-forge's builds, or "" where that shortcut does not apply.
func (b *builder) fromConda(ctx context.Context) (string, error) {
	if os.Getenv(EnvFromSource) == "1" {
		return "", nil
	}
	key := "conda-" + condaKubernetes + "-" + fingerprint(condaPackages...)
	return b.conda(ctx, key, "Kubernetes "+condaKubernetes+" and helm", condaPackages...)
}

// conda returns the folder of the packages' programs, or "" without micromamba.
func (b *builder) conda(ctx context.Context, key, what string, packages ...string) (string, error) {
	micromamba, _ := exec.LookPath("micromamba") // Empty when it is not installed.
	if micromamba == "" && !exists(filepath.Join(b.dir, key)) {
		return "", nil
	}
	dir, err := b.ensure(ctx, entry{
		key:  key,
		task: "installing " + what + " from conda-forge (under a minute)",
		fill: func(dir string) error {
			args := []string{
				"create", "--yes", "--quiet", "--prefix", dir, "--override-channels", "--channel", "conda-forge",
			}
			_, err := run(exec.CommandContext(ctx, micromamba, append(args, packages...)...))
			return err
		},
	})
	if err != nil {
		return "", err
	}
	return filepath.Join(dir, "bin"), nil
}

func (b *builder) compileKubernetes(ctx context.Context) (string, error) {
	m, err := b.module("kubernetes", "k8s.io/kubernetes")
	if err != nil {
		return "", err
	}
	major, rest, _ := strings.Cut(strings.TrimPrefix(m.version, "v"), ".")
	minor, _, _ := strings.Cut(rest, ".")
	var stamps []string
	for _, pkg := range []string{"k8s.io/component-base/version", "k8s.io/client-go/pkg/version"} {
		stamps = append(stamps, pkg+".gitVersion="+m.version, pkg+".gitMajor="+major, pkg+".gitMinor="+minor)
	}
	return b.compile(ctx, m, recipe{
		name: "kubernetes", version: m.version, duration: "15 minutes", stamps: stamps,
		packages: map[string]string{
			"kube-apiserver":          "/cmd/kube-apiserver",
			"kube-controller-manager": "/cmd/kube-controller-manager",
			"kubectl":                 "/cmd/kubectl",
		},
	})
}

func (b *builder) compileEtcd(ctx context.Context) (string, error) {
	m, err := b.module("etcd", "go.etcd.io/etcd/server/v3")
	if err != nil {
		return "", err
	}
	return b.compile(ctx, m, recipe{
		name: "etcd", version: m.version, duration: "2 minutes",
		packages: map[string]string{"etcd": ""},
	})
}
