package kube

import (
	"fmt"
	"net/http"
	"os"
	"path/filepath"

	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/clientcmd"
	clientcmdapi "k8s.io/client-go/tools/clientcmd/api"
)

// execExtension is where a kubeconfig keeps a cluster's settings for its credential plugin.
const execExtension = "client.authentication.k8s.io/exec"

// WriteKubeconfig writes a private kubeconfig with which another program acts on this cluster as
// this identity, whichever flags chose them. It can hold credentials, so remove it after use.
func (c *Client) WriteKubeconfig(dir string) (path string, err error) {
	kubeconfig, err := c.kubeconfig()
	if err == nil {
		path = filepath.Join(dir, "kubeconfig")
		err = os.WriteFile(path, kubeconfig, 0o600)
	}
	if err != nil {
		return "", fmt.Errorf("writing a temporary kubeconfig: %w", err)
	}
	return path, nil
}

func (c *Client) kubeconfig() ([]byte, error) {
	config := c.Config
	server := &clientcmdapi.Cluster{
		Server:                   config.Host,
		TLSServerName:            config.ServerName,
		InsecureSkipTLSVerify:    config.Insecure,
		CertificateAuthority:     fileUnless(config.CAData, config.CAFile),
		CertificateAuthorityData: config.CAData,
		DisableCompression:       config.DisableCompression,
	}
	user := &clientcmdapi.AuthInfo{
		ClientCertificate:     fileUnless(config.CertData, config.CertFile),
		ClientCertificateData: config.CertData,
		ClientKey:             fileUnless(config.KeyData, config.KeyFile),
		ClientKeyData:         config.KeyData,
		TokenFile:             config.BearerTokenFile,
		Username:              config.Username,
		Password:              config.Password,
		AuthProvider:          config.AuthProvider,
		Exec:                  config.ExecProvider,
		Impersonate:           config.Impersonate.UserName,
		ImpersonateUID:        config.Impersonate.UID,
		ImpersonateGroups:     config.Impersonate.Groups,
		ImpersonateUserExtra:  config.Impersonate.Extra,
	}
	if user.TokenFile == "" {
		user.Token = config.BearerToken
	}
	if user.Exec != nil && user.Exec.Config != nil {
		server.Extensions = map[string]runtime.Object{execExtension: user.Exec.Config}
	}
	var err error
	if server.ProxyURL, err = proxyOf(config); err != nil {
		return nil, err
	}
	// A relative path would be read from the new file's folder.
	files := []*string{&server.CertificateAuthority, &user.ClientCertificate, &user.ClientKey, &user.TokenFile}
	for _, file := range files {
		if *file == "" {
			continue
		}
		if *file, err = filepath.Abs(*file); err != nil {
			return nil, err
		}
	}
	const name = "meshupgrade"
	return clientcmd.Write(clientcmdapi.Config{
		Clusters:  map[string]*clientcmdapi.Cluster{name: server},
		AuthInfos: map[string]*clientcmdapi.AuthInfo{name: user},
		Contexts: map[string]*clientcmdapi.Context{
			c.Name: {Cluster: name, AuthInfo: name, Namespace: c.Namespace},
		},
		CurrentContext: c.Name,
	})
}

// fileUnless keeps to the rule that a kubeconfig gives the content or the file, never both.
func fileUnless(content []byte, file string) string {
	if len(content) > 0 {
		return ""
	}
	return file
}

func proxyOf(config *rest.Config) (string, error) {
	if config.Proxy == nil {
		return "", nil
	}
	server, _, err := rest.DefaultServerUrlFor(config)
	if err != nil {
		return "", err
	}
	proxy, err := config.Proxy(&http.Request{URL: server})
	if err != nil || proxy == nil {
		return "", err
	}
	return proxy.String(), nil
}
