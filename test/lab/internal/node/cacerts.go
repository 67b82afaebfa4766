package node

import (
	"os"
	"path/filepath"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/meshupgrade/kubectl-meshupgrade/test/lab/internal/podspec"
)

// caMountPath is where istiod looks for a plugged-in CA, relative to its working folder.
const caMountPath = "/etc/cacerts"

// mountCACerts copies the Secret that the pod mounts there, if it exists, as it is when the pod starts.
func (s *Simulator) mountCACerts(pod *corev1.Pod, workDir string) error {
	source := podspec.Mounted(pod, podspec.Istiod(pod), caMountPath).Secret
	if source == nil {
		return nil
	}
	secret, err := s.client.CoreV1().Secrets(pod.Namespace).Get(s.lifetime, source.SecretName, metav1.GetOptions{})
	if apierrors.IsNotFound(err) {
		return nil
	}
	if err != nil {
		return err
	}
	dir := filepath.Join(workDir, caMountPath)
	if err := os.MkdirAll(dir, 0o700); err != nil {
		return err
	}
	for name, content := range secret.Data {
		if err := os.WriteFile(filepath.Join(dir, name), content, 0o600); err != nil {
			return err
		}
	}
	return nil
}
