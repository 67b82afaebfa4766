package xds

import (
	"context"
	"fmt"
	"sync"
	"time"

	authenticationv1 "k8s.io/api/authentication/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/kubernetes"
	"k8s.io/utils/ptr"
)

// tokenSeconds is the shortest life that Kubernetes grants.
const tokenSeconds = 600

// tokens mints service account tokens that only istiod accepts. They are kept in memory alone.
type tokens struct {
	kube   kubernetes.Interface
	mu     sync.Mutex
	minted map[string]authenticationv1.TokenRequestStatus
}

func (t *tokens) of(ctx context.Context, namespace, account string) (string, error) {
	t.mu.Lock()
	defer t.mu.Unlock()
	key := namespace + "/" + account
	if minted := t.minted[key]; time.Until(minted.ExpirationTimestamp.Time) > 2*readTimeout {
		return minted.Token, nil
	}
	granted, err := t.kube.CoreV1().ServiceAccounts(namespace).CreateToken(ctx, account, &authenticationv1.TokenRequest{
		Spec: authenticationv1.TokenRequestSpec{
			Audiences: []string{"istio-ca"}, ExpirationSeconds: ptr.To[int64](tokenSeconds),
		},
	}, metav1.CreateOptions{})
	if err != nil {
		return "", &Error{
			fmt.Sprintf("no token for service account %s: %v", key, err),
			"check that it exists, and that you may create serviceaccounts/token in " + namespace,
		}
	}
	if t.minted == nil {
		t.minted = map[string]authenticationv1.TokenRequestStatus{}
	}
	t.minted[key] = granted.Status
	return granted.Status.Token, nil
}
