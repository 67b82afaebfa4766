package standin

import (
	"cmp"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/meshupgrade/kubectl-meshupgrade/pkg/internal/model/snapshot"
)

// Certificate is a throwaway key pair, in PEM.
type Certificate struct{ Cert, Key []byte }

// references are what the objects name outside themselves, and a twin is never given.
type references struct {
	secrets, configMaps []metav1.ObjectMeta
	keySets             []string
}

// find notes the certificates of a Gateway API object. istiod drops a listener whose Secret it cannot read.
func (r *references) find(d *document) {
	walk(d.Spec, "", "", func(_, field string, ref map[string]any) {
		if field != "certificateRefs" && field != "caCertificateRefs" && field != "clientCertificateRef" {
			return
		}
		name, _ := ref["name"].(string)
		namespace, _ := ref["namespace"].(string)
		place := metav1.ObjectMeta{Namespace: cmp.Or(namespace, d.Metadata.Namespace), Name: name}
		if ref["kind"] == snapshot.ConfigMaps.Kind {
			r.configMaps = append(r.configMaps, place)
		} else {
			r.secrets = append(r.secrets, place)
		}
	})
}

func (w *World) addCertificates(store Store, named *references, c Certificate) {
	const authority = "ca.crt"
	added := sets.New[string]()
	isNew := func(kind string, place *metav1.ObjectMeta) bool {
		name := kind + " " + nameOf(place)
		defer added.Insert(name)
		return !added.Has(name)
	}
	for _, place := range named.secrets {
		if isNew("Secret", &place) {
			store.add(snapshot.CACerts.Resource, &place, &corev1.Secret{
				ObjectMeta: place, Type: corev1.SecretTypeTLS,
				Data: map[string][]byte{corev1.TLSCertKey: c.Cert, corev1.TLSPrivateKeyKey: c.Key, authority: c.Cert},
			})
		}
	}
	for _, place := range named.configMaps {
		if snapshot.ConfigMaps.Get(w.Snapshot, place.Namespace, place.Name) == nil && isNew("ConfigMap", &place) {
			store.add(snapshot.ConfigMaps.Resource, &place,
				&corev1.ConfigMap{ObjectMeta: place, Data: map[string]string{authority: string(c.Cert)}})
		}
	}
	w.standsInFor("A throwaway certificate, whether or not the real one exists", sets.List(added))
}
