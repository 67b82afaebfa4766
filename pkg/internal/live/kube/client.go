// Package kube reads from and writes to the Kubernetes API server.
package kube

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net/url"

	authenticationv1 "k8s.io/api/authentication/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/cli-runtime/pkg/genericclioptions"
	"k8s.io/client-go/discovery/cached/memory"
	"k8s.io/client-go/dynamic"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/kubernetes/scheme"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/restmapper"
	"k8s.io/client-go/tools/clientcmd"
	"k8s.io/utils/ptr"

	"github.com/meshupgrade/kubectl-meshupgrade/pkg/internal/model/step"
)

// FieldManager is the name under which the plugin's own writes are recorded.
const FieldManager = step.FieldManager

// FluxFieldManager is the name whose fields Flux leaves on the objects that it applies.
const FluxFieldManager = "flux-client-side-apply"

const (
	requestsPerSecond = 250
	requestBurst      = 500
	pageSize          = 250
)

var errNoKubeconfig = errors.New(
	"no cluster is configured; set KUBECONFIG, pass --kubeconfig or --context, or run: kubectl config use-context NAME")

// Client talks to one cluster as one identity.
type Client struct {
	// Name is the kubeconfig context, or the server's address where there is none.
	Name string
	// Namespace is the one that kubectl would use.
	Namespace string
	// Kubeconfigs are the files that kubectl would read.
	Kubeconfigs []string
	Config      *rest.Config
	Kube        kubernetes.Interface

	user    string
	raw     rest.Interface
	dynamic dynamic.Interface
	mapper  meta.ResettableRESTMapper
}

// Connect resolves kubectl's flags into a client. It sends no request.
func Connect(flags *genericclioptions.ConfigFlags, version string) (*Client, error) {
	return connect(flags, version, defaultBackoff)
}

func connect(flags *genericclioptions.ConfigFlags, version string, pauses backoff) (*Client, error) {
	loader := flags.ToRawKubeConfigLoader()
	kubeconfig, err := loader.RawConfig()
	if err != nil {
		return nil, fmt.Errorf("cannot read the kubeconfig: %w; check --kubeconfig and KUBECONFIG", err)
	}
	config, err := flags.ToRESTConfig()
	if clientcmd.IsEmptyConfig(err) {
		return nil, errNoKubeconfig
	} else if err != nil {
		return nil, fmt.Errorf("cannot use the kubeconfig: %w; see: kubectl config get-contexts", err)
	}

	name := cmp.Or(ptr.Deref(flags.Context, ""), kubeconfig.CurrentContext)
	clusterName, user := ptr.Deref(flags.ClusterName, ""), ptr.Deref(flags.AuthInfoName, "")
	if chosen := kubeconfig.Contexts[name]; chosen != nil {
		clusterName, user = cmp.Or(clusterName, chosen.Cluster), cmp.Or(user, chosen.AuthInfo)
	}
	// With nothing configured, kubectl's loader falls back on a local port that nobody chose.
	if config.Host == clientcmd.ClusterDefaults.Server && kubeconfig.Clusters[clusterName] == nil &&
		ptr.Deref(flags.APIServer, "") == "" {
		return nil, errNoKubeconfig
	}

	config = rest.CopyConfig(config)
	config.UserAgent = FieldManager + "/" + version
	config.QPS, config.Burst = requestsPerSecond, requestBurst
	config.WarningHandler, config.WarningHandlerWithContext = rest.NoWarnings{}, rest.NoWarnings{}
	config.Wrap(withRetries(pauses))

	c := &Client{
		Name: cmp.Or(name, config.Host), Config: config, user: cmp.Or(config.Impersonate.UserName, user, "unknown"),
	}
	c.Kubeconfigs = loader.ConfigAccess().GetLoadingPrecedence()
	if c.Namespace, _, err = loader.Namespace(); err == nil {
		err = c.buildClients()
	}
	if err != nil {
		return nil, fmt.Errorf("cannot use the kubeconfig for %s: %w", c.Name, err)
	}
	return c, nil
}

func (c *Client) buildClients() error {
	httpClient, err := rest.HTTPClientFor(c.Config)
	if err != nil {
		return err
	}
	if c.Kube, err = kubernetes.NewForConfigAndClient(c.Config, httpClient); err != nil {
		return err
	}
	if c.dynamic, err = dynamic.NewForConfigAndClient(c.Config, httpClient); err != nil {
		return err
	}
	c.mapper = restmapper.NewDeferredDiscoveryRESTMapper(memory.NewMemCacheClient(c.Kube.Discovery()))
	raw := rest.CopyConfig(c.Config)
	raw.NegotiatedSerializer = scheme.Codecs.WithoutConversion()
	c.raw, err = rest.UnversionedRESTClientForConfigAndClient(raw, httpClient)
	return err
}

// User names who the cluster takes the caller for, or failing that, the kubeconfig's user.
func (c *Client) User(ctx context.Context) string {
	review, err := c.Kube.AuthenticationV1().SelfSubjectReviews().Create(ctx, &authenticationv1.SelfSubjectReview{},
		metav1.CreateOptions{})
	if err != nil {
		return c.user
	}
	return cmp.Or(review.Status.UserInfo.Username, c.user)
}

// explain adds the fix to an error that is about the connection and not about one object.
func (c *Client) explain(ctx context.Context, err error) error {
	var transport *url.Error
	switch {
	case ctx.Err() != nil:
		return context.Cause(ctx)
	case apierrors.IsUnauthorized(err):
		return fmt.Errorf("cluster %s rejects your credentials (%w); log in again, or choose another --context", c.Name,
			err)
	case errors.As(err, &transport):
		return fmt.Errorf("cannot reach cluster %s: %w; check that kubectl cluster-info works, "+
			"or choose another --context", c.Name, transport.Err)
	}
	return err
}
